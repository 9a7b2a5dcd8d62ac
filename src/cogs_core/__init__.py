"""What robot and server both need: geometry, alignment, Gaussians, rendering, the wire format."""
