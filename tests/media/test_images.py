import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from tests.helpers import blotches, python, save_image, write
from yolov3.media import images
from yolov3.media.images import as_rgb, read_header, read_image, read_pages
from yolov3.support.errors import UserError

RGB = blotches()
GREY = np.dstack([RGB[..., 0]] * 3)


@pytest.mark.parametrize(
    ("image", "kind", "expected", "tolerance"),
    [
        (Image.fromarray(RGB), "PNG", RGB, 0),
        (Image.fromarray(RGB).convert("RGBA"), "PNG", RGB, 0),
        (Image.fromarray(RGB).convert("CMYK"), "JPEG", RGB, 4),
        (Image.fromarray(RGB[..., 0]).convert("P"), "GIF", GREY, 0),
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


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("pixels", [RGB, GREY[..., 0]], ids=["colour", "grey"])
@pytest.mark.parametrize(
    ("black", "white"), [(0, 1023), (0, 4095), (0, 16383), (0, 65535), (7500, 8520), (39e3, 4e4)]
)
def test_sensor_values_get_their_contrast_from_every_kind_of_input(name, pixels, black, white):
    values = (black + pixels / 255 * (white - black)).round().astype(np.uint16)
    values[9, 9] = 65535  # a hot pixel
    cv2.imwrite(name, values[..., ::-1] if values.ndim == 3 else values)
    read = read_image(Path(name))
    assert np.abs(read - np.atleast_3d(pixels).astype(int)).mean() < (5 if black else 0.2)
    with Image.open(name) as image:
        for other in (as_rgb(values), as_rgb(image), read_image(Path(name), at_least=8)):
            np.testing.assert_array_equal(other, read)


def test_a_small_warm_object_shows_inside_a_blank_border():
    values = np.random.default_rng(0).integers(29_000, 29_020, (300, 300), np.uint16)
    values[:20], values[99:103, 99:103] = 0, 29_500
    grey = as_rgb(values)[..., 0]
    assert (grey[:20].max(), grey[100, 100]) == (0, 255)
    assert 15 < grey[150:].min() < grey[150:].max() < 50


def test_a_dim_image_that_was_only_widened_is_not_stretched():
    np.testing.assert_array_equal(as_rgb(RGB // 9 * np.uint16(257)), RGB // 9)


@pytest.mark.parametrize("depth", [np.uint8(1), np.uint16(257)])
def test_a_fourth_band_is_alpha_only_if_it_says_so(depth):
    bands = np.dstack([RGB, np.zeros_like(RGB[..., 0])])
    Image.fromarray(bands).save("alpha.tif")
    assert read_image(Path("alpha.tif")).min() == 255
    Image.frombytes("RGBX", (64, 48), bands.tobytes()).save("unspecified.tif")
    cv2.imwrite("bands.tif", bands[..., [2, 1, 0, 3]] * depth)
    declared = struct.pack("<HHIH", 338, 3, 1, 2)  # which only some versions of OpenCV write
    write("bands.tif", Path("bands.tif").read_bytes().replace(declared, declared[:-2] + bytes(2)))
    for name in ("unspecified.tif", "bands.tif"):
        np.testing.assert_array_equal(read_image(Path(name)), RGB)


@pytest.mark.parametrize("name", ["a.gif", "a.tif", "a.png", "a.webp", "a.avif"])
def test_several_frames_are_all_read_and_never_taken_for_one_image(name):
    first, *others = frames = [Image.fromarray(blotches(seed=seed)) for seed in range(3)]
    first.save(name, save_all=True, append_images=others, duration=100)
    read, seconds = zip(*read_pages(Path(name)), strict=True)
    assert np.abs(np.int16(read) - np.int16(frames)).mean() < 12
    assert seconds == pytest.approx([0, 0, 0] if name == "a.tif" else [0, 0.1, 0.2])
    for reader in (read_header, read_image):
        with pytest.raises(UserError, match=f"{name} holds several pages"):
            reader(Path(name))


def test_previews_and_pyramids_are_not_pages():
    main, other = Image.fromarray(RGB), Image.fromarray(blotches((32, 24), seed=1))
    main.copy().save("phone.jpg", "MPO", save_all=True, append_images=[other.copy()], quality=95)
    main.save("pyramid.tif", save_all=True, append_images=[main.reduce(2), main.reduce(4)])
    main.save("pages.tif", save_all=True, append_images=[other])
    with TiffImagePlugin.AppendingTiffWriter("thumbnail.tif", new=True) as file:
        for image, kind in ((other, 1), (main, 0), (other, 1)):
            image.save(file, "TIFF", tiffinfo={254: kind})
            file.newFrame()
    for name in ("phone.jpg", "pyramid.tif", "thumbnail.tif"):
        assert read_header(Path(name)).size == (64, 48)
        assert np.abs(read_image(Path(name)) - RGB.astype(int)).mean() < 6
    assert [len(page) for page, _ in read_pages(Path("pages.tif"))] == [48, 24]


@pytest.mark.parametrize(
    "settings", [{}, {"optimize": True}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str
)
def test_a_jpeg_may_lack_its_end_marker_but_no_data(settings):
    whole = save_image("whole.jpg", **settings).read_bytes()
    for data in (whole[:-1], whole[:-2], whole + bytes(99), whole + b"trailer" + bytes(99)):
        path = write("a.jpg", data)
        assert read_header(path).size == (64, 48)
        np.testing.assert_array_equal(read_image(path), read_image(Path("whole.jpg")))
    last_marker = max(whole.rfind(marker) for marker in (b"\xff\xda", b"\xff\xd1"))
    for data in (whole[:-8], whole[:last_marker], whole[:-200], whole[:-200] + bytes(999)):
        for reader in (read_header, read_image):
            with pytest.raises(UserError, match=r"a.jpg is (truncated|not an image)"):
                reader(write("a.jpg", data))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_as_pillow_applies_it(name, orientation, monkeypatch):
    path = save_image(name, orientation=orientation)
    with Image.open(path) as image:
        expected = ImageOps.exif_transpose(image)
    np.testing.assert_array_equal(read_image(path), expected)
    monkeypatch.setattr(images, "_MOST_PIXELS_AT_ONCE", 0)
    monkeypatch.setattr(images, "_STRIP_PIXELS", 600)
    np.testing.assert_array_equal(read_image(path), expected)
    assert read_header(path).size == expected.size == ((48, 64) if orientation > 4 else (64, 48))


@pytest.mark.slow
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
    path = save_image("a.jpg", **settings)
    np.testing.assert_array_equal(read_image(path), read_image(save_image("clean.jpg")))


def test_orientation_is_applied_beside_a_malformed_tag():
    rotated, resolution_as_text = (0x112, 3, 1, b"\6"), (0x11A, 2, 3, b"72")
    tags = struct.pack("<H" + "HHI4s" * 2 + "I", 2, *rotated, *resolution_as_text, 0)
    path = save_image("a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    np.testing.assert_array_equal(read_image(path), read_image(save_image("b.jpg", orientation=6)))


def test_heic_works_through_the_extra_and_is_named_without_it():
    pillow_heif.from_pillow(Image.fromarray(RGB)).save("a.heic", quality=-1, chroma=444)
    assert np.abs(read_image(Path("a.heic")) - RGB.astype(int)).mean() < 1
    code = "import sys, pathlib; sys.modules['pillow_heif'] = None\n"
    code += "from yolov3.media.images import read_image; read_image(pathlib.Path('a.heic'))"
    assert "install the extra 'heic'" in python("-c", code).err


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.webp"])
def test_a_truncated_image_is_found_but_a_trailer_is_fine(name):
    whole = save_image(name, (200, 200)).read_bytes()
    assert read_header(write(name, whole + b"a phone's own data")).size == (200, 200)
    with pytest.raises(UserError, match=f"{name} is truncated"):
        read_header(write(name, whole[: len(whole) * 3 // 4]))


@pytest.mark.parametrize("side", [16_000, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_an_image_past_the_limit_is_refused_unread(side):
    data = bytearray(save_image("a.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(UserError, match="limit of 250 megapixels"):
        read_image(write("a.png", bytes(data)))
