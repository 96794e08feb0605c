"""Runs of the host's g++."""

from support import run_python


def test_the_source_arrives_whichever_descriptor_is_free(tmp_path):
    script = """
        import os
        held = [os.open(os.devnull, os.O_RDONLY) for _ in range(3)]
        from cppyy_cuda import host_compiler, workers
        workers.MOST_SECONDS = 20
        for descriptor in reversed(held):
            os.close(descriptor)
            print(descriptor, host_compiler.run("g++", ["-E", "-P", "-xc++", "-"], source=b"__LINE__").output.strip())
        """
    assert run_python(script, tmp_path).stdout.splitlines() == ["5 b'1'", "4 b'1'", "3 b'1'"]
