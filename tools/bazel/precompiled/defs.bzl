"""Precompiled headers, which halve the time that g++ takes for most files."""

# g++ accepts a precompiled header only under the flags that made it, so each level of optimisation
# in .bazelrc has its own. The kernels' folders mix levels, and have none.
_HEADER_OF_FOLDER = {
    "cli": "steering",
    "core": "computing",
    "data": "computing",
    "diagnostics": "steering",
    "extract": "steering",
    "graph": "steering",
    "job": "steering",
    "models": "steering",
    "parallel": "steering",
    "pictures": "computing",
    "runtime": "steering",
    "stream": "computing",
    "tests": "tests",
    "tools": "computing",
}

_FOLDER = "tools/bazel/precompiled"

def precompiled_for_package():
    """What lets a C++ rule of the calling package use its precompiled header.

    Returns:
      A struct of `copts` and `deps`. Both are empty for clang, which rejects a header that another
      sandbox made, and in another workspace, whose flags are not known.
    """
    package = native.package_name()
    header = _HEADER_OF_FOLDER.get(package.split("/")[0])
    if not header or package == "tests/cuda/sim" or Label("//:BUILD.bazel").repo_name:
        return struct(copts = [], deps = [])
    gcc = "//%s:gcc" % _FOLDER

    # Without -fpch-deps, Bazel would not compile again after a change in the headers inside it.
    copts = ["-include", "%s/%s.cc" % (_FOLDER, header), "-fpch-deps"]
    return struct(
        copts = select({gcc: copts, "//conditions:default": []}),
        deps = select({gcc: ["//%s:%s" % (_FOLDER, header)], "//conditions:default": []}),
    )

def precompiled_header(name, parts, deps, copts):
    """A library of NAME.cc, which joins `parts`, and of its precompiled form NAME.cc.gch.

    Args:
      name: The library's name.
      parts: Files of includes.
      deps: The libraries that they include.
      copts: The flags of the code that uses it.
    """
    source = name + ".cc"
    native.genrule(name = name + "_source", srcs = parts, outs = [source], cmd = "cat $(SRCS) >$@")

    # As an ordinary source it gets every flag that other sources get. Its "object" is the header.
    native.cc_library(
        name = name + "_compile",
        srcs = [source],
        copts = copts + ["-x", "c++-header"],
        tags = ["manual"],
        deps = deps,
    )
    native.filegroup(
        name = name + "_object",
        srcs = [name + "_compile"],
        output_group = "compilation_outputs",
        tags = ["manual"],
    )
    native.genrule(
        name = name + "_rename",
        srcs = [name + "_object"],
        outs = [source + ".gch"],
        cmd = "cp $< $@",
        tags = ["manual"],
    )
    native.cc_library(
        name = name,
        tags = ["manual"],
        textual_hdrs = [source, source + ".gch"],
        deps = deps,
    )
