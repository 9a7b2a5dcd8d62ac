"""Whether this user may open a RealSense's IMU. The driver stops altogether if it may not."""

import os
from pathlib import Path

REMEDY = (
    "Put librealsense's 99-realsense-libusb.rules in /etc/udev/rules.d, and plug the camera in "
    "again (docs/ros.md)."
)
_ROOT = Path("/")
_USB_VENDOR = "8086"


def imu_devices() -> list[Path]:
    """Return the sysfs folders of the accelerometers and gyroscopes of connected cameras."""
    devices = (each.resolve() for each in sorted(_ROOT.glob("sys/bus/iio/devices/iio:device*")))
    return [each for each in devices if _usb_vendor(each) == _USB_VENDOR]


def imu_obstacle() -> str | None:
    """Return why the driver would fail to open an IMU, or None."""
    if devices := imu_devices():
        for device in devices:
            for path in _ROOT / "dev" / device.name, *sorted(device.glob("scan_elements/*_en")):
                if not os.access(path, os.R_OK | os.W_OK):
                    return f"This user may not open {path}."
        return None
    # The driver waits for a camera that is plugged in later, so check the udev rules instead.
    folders = "etc", "run", "usr/lib"
    rules = (list(_ROOT.glob(f"{folder}/udev/rules.d/*realsense*.rules")) for folder in folders)
    return None if os.geteuid() == 0 or any(rules) else "RealSense's udev rules are not installed."


def _usb_vendor(device: Path) -> str | None:
    files = (folder / "idVendor" for folder in device.parents)
    return next((file.read_text().strip() for file in files if file.exists()), None)
