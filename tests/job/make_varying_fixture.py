"""Makes the archive of result folders whose taps vary in shape, which every later release resumes.

Run it only for a new format version, from the runfiles of //tests/job:formats_test:

    python -m tests.job.make_varying_fixture /path/to/tests/job/format_N_varying.tar

The folder of maps is finished. Each folder of texts has three finished rows, and is in the middle
of an update: one new row is in a part, and one is still to be computed.
"""

import os
import shutil
import sys
import tarfile
import tempfile

from tests.job import harness as h
from tests.job import varying as v
from tests.job.make_format_fixture import FORMATS, anonymous

TEXTS = ["new", "a cat", "", "the quick brown fox jumps over the old dog", "last"]


def extract_all(texts, *flags):
    v.write_texts(texts)
    for kind in FORMATS:
        h.extract("texts.txt", "--format", kind, *flags, model="text.ltap", out=kind)


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "x") as archive, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copyfile(v.TEXT_MODEL, "text.ltap")
        shutil.copyfile(v.NATIVE_MODEL, "native.ltap")
        extract_all(TEXTS[1:-1])
        extract_all(TEXTS, "--shard=0/2")
        v.make_photos(2)
        h.extract("photos", model="native.ltap", out="maps")
        for name in ["text.ltap", "native.ltap", "texts.txt", "photos", "maps", *FORMATS]:
            archive.add(name, filter=anonymous)
