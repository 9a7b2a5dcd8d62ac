"""What `cogs eval` finds, and how it is printed."""

from dataclasses import dataclass

from cogs_tools.evaluation.images import ImageScores
from cogs_tools.evaluation.trajectories import TrajectoryError


@dataclass(frozen=True)
class Scores:
    components: int
    tracked: float  # share of all frames that lie in component 0
    trajectory: TrajectoryError | None  # of component 0
    keyframes: ImageScores | None
    held_out: ImageScores | None
    novel: ImageScores | None
    robots: dict[str, TrajectoryError]  # each aligned on its own
    protocol: str

    def __str__(self) -> str:
        split = " (failed merge: ATE and frames tracked cover only component 0)"
        lines = [
            f"Components       {self.components}{split if self.components > 1 else ''}",
            f"Frames tracked   {self.tracked:.1%}",
        ]
        if error := self.trajectory:
            lines.append(f"Joint ATE        {error.ate_cm:.3f} cm over {error.frames} frames")
            lines.append(f"Rotation error   {error.rotation_degrees:.3f} degrees")
            alone = ", ".join(
                f"{robot} {each.ate_cm:.3f} cm" for robot, each in self.robots.items()
            )
            lines.append(f"ATE of each      {alone}")
        else:
            lines.append("Joint ATE        not computed: it needs each robot's ground truth")
        views = {
            "Keyframes": self.keyframes,
            "Held-out frames": self.held_out,
            "Novel views": self.novel,
        }
        lines += [f"{title:<17}{self._describe(each)}" for title, each in views.items() if each]
        return "\n".join(lines)

    def _describe(self, images: ImageScores) -> str:
        ssim = "MS-SSIM" if self.protocol == "magic-slam" else "SSIM"
        depth = "none" if images.depth_l1_cm is None else f"{images.depth_l1_cm:.2f} cm"
        lpips = "not computed" if images.lpips is None else f"{images.lpips:.3f}"
        return (
            f"PSNR {images.psnr:.2f} dB, {ssim} {images.ssim:.3f}, LPIPS {lpips}, "
            f"depth L1 {depth} over {images.images} images"
        )
