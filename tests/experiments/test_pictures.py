import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from experiments import classify, knn_text, to_text
from experiments.data.bundled import mnist_part
from experiments.data.files import Entry
from experiments.data.text_digits import read_digit
from experiments.pictures.framing import like_mnist, read_ink
from tests.experiments import rendering


def page(size=(400, 300), paper=170, scale=1, width=4, digit=7):
    picture = Image.new("L", size, paper)
    paths = {
        7: [(12, 14), (52, 12), (28, 74)],
        6: [(48, 10), (26, 28), (16, 56), (28, 74), (48, 66), (46, 46), (20, 50)],
    }
    line = [(x * scale, y * scale) for x, y in paths[digit]]
    ImageDraw.Draw(picture).line(line, 30, width, joint="curve")
    return picture


@pytest.fixture
def labels(command, tmp_path):
    def run(pictures, suffix=".png"):
        paths = [tmp_path / f"{number}{suffix}" for number in range(len(pictures))]
        for picture, path in zip(pictures, paths, strict=True):
            picture.save(path, exif=picture.getexif())
        found = command(classify, "--json", *paths)
        assert [entry["file"] for entry in found] == list(map(str, paths))
        return [entry["label"] for entry in found]

    return run


def test_a_seven_anywhere_in_any_polarity_colour_or_stroke(labels):
    framed = ImageOps.expand(page((70, 90), 255), 2, 0)
    yellow = ImageOps.colorize(page(), "yellow", "white", blackpoint=30, whitepoint=170)
    pictures = [
        page(),
        ImageOps.invert(page()),
        page(width=1),
        page(width=13),
        page((64, 84)).resize((28, 28)),
    ]
    pictures += [
        framed,
        yellow,
        yellow.convert("P"),
        page(paper=255).convert("1"),
        page((6000, 4000), width=3),
    ]
    assert labels(pictures) == [7] * len(pictures)


def test_sheets_frames_and_tilted_ruling(labels):
    sheet, ruled = page((200, 240), 235, scale=2.5, width=3), page((500, 500), 235, scale=5)
    for at in range(-40, 560, 45):
        for line in ((0, at, 500, at + 22), (at, 0, at - 22, 500)):
            ImageDraw.Draw(ruled).line(line, 130, 2)
    on_table = ImageOps.expand(sheet, 150, 50).rotate(9, Image.Resampling.BILINEAR, fillcolor=50)
    framed = ImageOps.expand(ImageOps.expand(sheet, 1, 150), 12, 235)
    assert labels([on_table, framed, ruled]) == [7] * 3


def test_alpha_and_sixteen_bits_are_the_same_picture(tmp_path):
    grey = page(paper=255)
    black, white = (Image.new("RGB", grey.size, colour) for colour in ("black", "white"))
    for colour in (black, white):
        colour.putalpha(ImageOps.invert(grey))
    margin = ImageOps.expand(grey.convert("RGBA"), 30, (0, 0, 0, 0))
    views = []
    for picture in (
        grey,
        black,
        white,
        margin,
        Image.fromarray(np.asarray(grey).astype(np.uint16) * 257),
    ):
        picture.save(tmp_path / "7.png")
        views.append(like_mnist(read_ink(tmp_path / "7.png")))
    np.testing.assert_array_equal(views, [views[0]] * 5)


@pytest.mark.parametrize("suffix", [".jpg", ".tiff", ".png", ".webp"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_every_exif_orientation(labels, suffix, mode):
    turn = Image.Transpose
    undoing = [
        turn.FLIP_LEFT_RIGHT,
        turn.ROTATE_180,
        turn.FLIP_TOP_BOTTOM,
        turn.TRANSPOSE,
        turn.ROTATE_90,
        turn.TRANSVERSE,
        turn.ROTATE_270,
    ]
    six = page(scale=2, digit=6).convert(mode)
    pictures = [six, *(six.transpose(way) for way in undoing)]
    for orientation, picture in enumerate(pictures, 1):
        picture.getexif()[0x0112] = orientation
    assert labels(pictures, suffix) == [6] * 8


@pytest.mark.parametrize("style", [rendering.photo, rendering.drawing])
def test_rendered_test_digits(labels, style):
    digits, random = mnist_part("t10k", 1060), np.random.default_rng(0)
    found = labels([style(image, random) for image in digits.images[1000:]])
    assert (found == digits.labels[1000:]).mean() >= 0.95


def test_real_pictures(command, outside_data):
    found = command(classify, "--json", outside_data("samples/pictures"))
    assert [entry["label"] for entry in found] == [0, 1, 2, 3, 4, 4, 5, 6, 6, 7, 9]


def test_bad_pictures_do_not_stop_good_ones(command, tmp_path):
    random = np.random.default_rng(0)
    noise = random.normal(np.linspace(120, 220, 400), 4, (300, 400))
    noise[100:103, 50:53] = 20
    Image.fromarray(noise.astype(np.uint8)).save(tmp_path / "a_noise.png")
    Image.new("RGBA", (50, 50)).save(tmp_path / "b_clear.png")
    Image.new("L", (400, 300), 170).save(tmp_path / "c_blank.png")
    page().save(tmp_path / "d_good.png")
    good = (tmp_path / "d_good.png").read_bytes()
    (tmp_path / "e_cut.png").write_bytes(good[:200])
    (tmp_path / "f_text.png").write_text("not a picture")
    header = b"IHDR" + struct.pack(">II", 12_000, 12_000) + good[24:29]
    (tmp_path / "g_huge.png").write_bytes(
        good[:12] + header + struct.pack(">I", zlib.crc32(header)) + good[33:]
    )
    (tmp_path / ".DS_Store").write_text("clutter")
    found = command(
        classify,
        tmp_path,
        tmp_path / "missing.png",
        "--json",
        "--plot",
        tmp_path / "plot.pdf",
        status=2,
    )
    causes = ["blank", "blank", "blank", "", "truncated", "not a picture", "limit", "No such file"]
    assert [entry["label"] for entry in found] == [None] * 3 + [7] + [None] * 4
    assert all(cause in entry.get("error", "") for cause, entry in zip(causes, found, strict=True))
    assert (tmp_path / "plot.pdf").stat().st_size
    assert "overwrite" in command(classify, tmp_path, "--plot", tmp_path / "d_good.png", status=2)


def test_picture_to_text(command, tmp_path):
    picture, text = tmp_path / "7_0.png", tmp_path / "7_0.txt"
    page().save(picture)
    command(to_text, picture)
    framed = read_digit(Entry.of(text))
    assert (
        framed[0].any() and framed[-1].any() and command(classify, text, "--json")[0]["label"] == 7
    )
    assert "exists" in command(to_text, picture, "--plain", status=2)
    np.testing.assert_array_equal(read_digit(Entry.of(text)), framed)
    page((64, 84), width=8).save(picture)
    command(to_text, picture, "--plain", "--force")
    expected = np.asarray(Image.open(picture).resize((32, 32))) < 128
    np.testing.assert_array_equal(read_digit(Entry.of(text)), expected)


def test_knn_text_reads_framed_pictures(command, outside_data, tmp_path):
    with zipfile.ZipFile(outside_data("digits.zip")) as book:
        book.extractall(tmp_path, [name for name in book.namelist() if name.startswith("training")])
    (tmp_path / "testDigits").mkdir()
    for picture in outside_data("samples/pictures").iterdir():
        command(to_text, picture, tmp_path / "testDigits" / f"{picture.stem}.txt")
    (result,) = command(knn_text, "--data", tmp_path, "--impl", "numba", "--json")["results"]
    assert result["total"] == 11 and result["errors"] <= 1
