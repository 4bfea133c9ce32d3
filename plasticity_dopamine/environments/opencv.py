"""Imports OpenCV, whose usual build needs a library that servers often lack."""

from plasticity_dopamine.core.errors import UserError

try:
    import cv2
except ImportError as error:
    raise UserError(
        f"OpenCV does not load ({error}). Put its headless build on top: "
        "pip install --force-reinstall --no-deps opencv-contrib-python-headless"
    ) from None

__all__ = ["cv2"]
