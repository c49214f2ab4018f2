import subprocess
import sys

import pytest

import check_includes


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("kernels/x86/avx2.c", '#include "base/alloc.h"'),
        ("kernels/x86/avx2.c", '#include "kernels/types.h"'),
        ("engine/forward.c", '#include "engine/model/gguf.h"'),
        ("schemas/job.c", '#include "engine/request.h"'),
        ("consumer/consumer.c", "#include <librdkafka/rdkafka.h>"),
        ("base/log.c", "#include <sys/mman.h>"),
        ("tests/unit/cli/test_flags.c", '#include "cli/cli.h"'),
    ],
)
def test_an_include_that_points_down_passes(path, line):
    assert not list(check_includes.problems(path, line))


@pytest.mark.parametrize(
    ("path", "line", "reason"),
    [
        ("base/log.c", '#include "kernels/types.h"', "base/ may include only base"),
        ("base/log.c", "#  include <cli/cli.h>", "base/ may include only base"),
        ("engine/text/bpe.c", '#include "engine/model/gguf.h"', "engine/text/ may include only"),
        ("engine/model/gguf.c", '#include "engine/engine.h"', "engine/model/ may include only"),
        ("schemas/job.c", '#include "engine/engine.h"', "schemas/ may include only"),
        ("engine/engine.c", "#include <librdkafka/rdkafka.h>", "nothing of Kafka or Avro"),
        ("kernels/arm/neon.c", "#include <avro.h>", "nothing of Kafka or Avro"),
        ("base/log.c", '#include "base/../cli/cli.h"', "from the root"),
        ("engine/engine.c", '#include "model/gguf.h"', "from the root"),
        ("elsewhere/new.c", "", "has no row"),
    ],
)
def test_a_wrong_way_include_is_named(path, line, reason):
    [problem] = check_includes.problems(path, line)
    assert reason in problem


def test_the_command_fails_with_the_file_and_line(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/log.c").write_text('#include <stdio.h>\n#include "cli/cli.h"\n')
    command = [sys.executable, check_includes.__file__, "base/log.c"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("base/log.c:2: includes cli/cli.h")
