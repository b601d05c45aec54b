import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from tests.helpers import blotches, python, save_picture, write
from yolov3.data.drawing import draw_boxes, font_file_with
from yolov3.data.images import read_header, read_image
from yolov3.errors import UserError

RGB = blotches()
GREY = np.dstack([RGB[..., 0]] * 3)


@pytest.mark.parametrize(
    ("image", "kind", "expected", "tolerance"),
    [
        (Image.fromarray(RGB), "PNG", RGB, 0),
        (Image.fromarray(RGB).convert("RGBA"), "PNG", RGB, 0),
        (Image.fromarray(RGB).convert("CMYK"), "JPEG", RGB, 4),
        (Image.fromarray(RGB[..., 0]).quantize(), "GIF", GREY, 0),
        (Image.fromarray(RGB[..., 0]), "BMP", GREY, 0),
        (Image.fromarray(RGB[..., 0]).convert("LA"), "PNG", GREY, 0),
        (Image.fromarray(RGB[..., 0] * np.uint16(257)), "PNG", GREY, 0),
        (Image.fromarray(RGB[..., 0] * np.uint16(257)), "TIFF", GREY, 0),
        (Image.fromarray(RGB[..., 0] / np.float32(255)), "TIFF", GREY, 0),
        (Image.new("RGBA", (64, 48)), "PNG", np.full_like(RGB, 255), 0),
    ],
    ids=range(10),
)
def test_every_mode_reads_as_rgb_whatever_the_ending(image, kind, expected, tolerance):
    image.save("a.jpg", kind)
    pixels = read_image(Path("a.jpg"))
    assert (pixels.dtype, read_header(Path("a.jpg")).size) == (np.uint8, (64, 48))
    assert np.abs(pixels - expected.astype(int)).mean() <= tolerance


def test_sixteen_bit_colour():
    cv2.imwrite("a.png", RGB[..., ::-1] * np.uint16(257))
    np.testing.assert_array_equal(read_image(Path("a.png")), RGB)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_as_pillow_applies_it(name, orientation):
    path = save_picture(name, orientation=orientation)
    with Image.open(path) as image:
        expected = ImageOps.exif_transpose(image)
    np.testing.assert_array_equal(read_image(path), expected)
    assert read_header(path).size == expected.size == ((48, 64) if orientation > 4 else (64, 48))


def test_real_photos_in_five_orientations_look_alike(shared):
    first, *others = (
        read_image(path).astype(int) for path in sorted(shared.glob("data/exif/*.jpg"))
    )
    assert [np.abs(each - first).mean() < 8 for each in others] == [True] * 4


@pytest.mark.parametrize(
    "settings",
    [
        {"orientation": 0},
        {"orientation": 99},
        {"exif": b"Exif\0\0II*\0\xff\xff"},
        {"exif": b"Exif\0\0junk"},
    ],
)
def test_invalid_exif_is_ignored(settings):
    path = save_picture("a.jpg", **settings)
    np.testing.assert_array_equal(read_image(path), read_image(save_picture("clean.jpg")))


def test_heic_works_through_the_extra_and_is_named_without_it():
    pillow_heif.from_pillow(Image.fromarray(RGB)).save("a.heic", quality=-1, chroma=444)
    assert np.abs(read_image(Path("a.heic")) - RGB.astype(int)).mean() < 1
    code = "import sys, pathlib; sys.modules['pillow_heif'] = None\n"
    code += "from yolov3.data.images import read_image; read_image(pathlib.Path('a.heic'))"
    assert "install the extra 'heic'" in python("-c", code).err


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.webp"])
def test_a_truncated_picture_is_found_but_a_trailer_is_fine(name):
    whole = save_picture(name, (200, 200)).read_bytes()
    assert read_header(write(name, whole + b"a phone's own data")).size == (200, 200)
    with pytest.raises(UserError, match=f"{name} is truncated"):
        read_header(write(name, whole[: len(whole) * 3 // 4]))


@pytest.mark.parametrize("side", [16_000, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_picture_past_the_limit_is_refused_unread(side):
    data = bytearray(save_picture("a.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(UserError, match="limit of 250 megapixels"):
        read_image(write("a.png", bytes(data)))


def test_non_latin_names_are_drawn_with_their_own_letters():
    def drawn(name):
        return draw_boxes(
            np.zeros((400, 400, 3), np.uint8), np.array([[9, 50, 99, 99]]), np.array([0]), [name]
        )

    assert font_file_with(frozenset("кот"))
    assert drawn("кот").tobytes() != drawn("пёс").tobytes()  # missing letters would all look alike
