"""The project's build rules. They add its warnings and the `layertap/` include prefix."""

load("//tools/bazel/precompiled:defs.bzl", "precompiled_for_package")
load(":joined.bzl", "join_sources")

# In another workspace, .bazelrc does not apply. These are its flags that the code cannot do without.
DEPENDENCY_COPTS = ["-std=c++20", "-DNDEBUG", "-O2"] if Label("//:BUILD.bazel").repo_name else []

# The folder from which the project's paths count, in a build action.
WORKSPACE_ROOT = Label("//:BUILD.bazel").workspace_root or "."

COPTS = DEPENDENCY_COPTS + [
    "-Wall",
    "-Wextra",
    # Options structs are filled with designated initialisers, which leave fields out on purpose.
    "-Wno-missing-field-initializers",
    # It takes the files of a joined source for headers.
    "-Wno-subobject-linkage",
    # A row's bytes must not depend on which loops the compiler chose to contract.
    "-ffp-contract=off",
]

def lt_library(name, srcs = [], apart = [], copts = [], implementation_deps = [], **kwargs):
    """A library whose headers are included as "layertap/FOLDER/FILE.h".

    Args:
      name: The target's name.
      srcs: Its sources, which are compiled as one unit.
      apart: Those of them that are not.
      copts: As for cc_library.
      implementation_deps: As for cc_library.
      **kwargs: As for cc_library.
    """
    precompiled = precompiled_for_package()
    joined = join_sources(name, srcs, apart, kwargs.get("testonly"))
    native.cc_library(
        name = name,
        srcs = joined.srcs,
        copts = COPTS + copts + precompiled.copts,
        implementation_deps = implementation_deps + precompiled.deps + joined.deps,
        include_prefix = "layertap/" + native.package_name(),
        linkstatic = True,
        **kwargs
    )

def lt_binary(name, srcs = [], deps = [], copts = [], **kwargs):
    """A program, or with `linkshared` a library that is loaded on demand."""
    joined = join_sources(name, srcs, [], kwargs.get("testonly"))
    native.cc_binary(
        name = name,
        srcs = joined.srcs,
        copts = COPTS + copts,
        deps = deps + joined.deps,
        **kwargs
    )

def lt_test(name, srcs = None, deps = [], **kwargs):
    """A GoogleTest program, by default from NAME.cc.

    Args:
      name: The target's name.
      srcs: Its sources.
      deps: What it needs beside GoogleTest and //tests/support:status.
      **kwargs: As for cc_test. The tag `threaded` also runs it under TSan, and `end_to_end` keeps it
        out of the sanitizer runs.
    """
    precompiled = precompiled_for_package()
    joined = join_sources(name, srcs or [name + ".cc"], [], True)
    native.cc_test(
        name = name,
        srcs = joined.srcs,
        copts = COPTS + precompiled.copts,
        deps = deps + ["//tests/support:status", "@layertap_deps//:gtest_main"] + precompiled.deps +
               joined.deps,
        **kwargs
    )

def lt_fuzzer(name, deps, seeds = []):
    """A libFuzzer target from NAME_fuzz.cc, for tools/fuzz. The normal build only compiles it.

    Args:
      name: The target's name.
      deps: What it fuzzes.
      seeds: Files that start the corpus.
    """
    native.cc_library(
        name = name + "_fuzz",
        srcs = [name + "_fuzz.cc"],
        copts = COPTS,
        linkstatic = True,
        alwayslink = True,
        deps = deps,
    )
    native.cc_binary(name = name, data = seeds, tags = ["manual"], deps = [name + "_fuzz"])

def lt_py_test(name, srcs = None, data = [], tags = [], peers = False, env = {}, **kwargs):
    """Runs pytest in one process, from the root of the runfiles.

    Args:
      name: The target's name.
      srcs: Its test files, by default NAME.py.
      data: The files that it reads.
      tags: As for sh_test.
      peers: Whether it runs in the environment that has PyTorch, timm, transformers and ONNX.
      env: As for sh_test.
      **kwargs: As for sh_test.
    """
    srcs = srcs or [name + ".py"]
    native.sh_test(
        name = name,
        srcs = ["//tools/bazel:run_pytest.sh"],
        args = ["$(rootpath %s)" % file for file in srcs],
        data = data + srcs,
        env = env | ({"LAYERTAP_TEST_WITH_PEERS": "1"} if peers else {}),
        tags = tags + ["end_to_end"],
        **kwargs
    )

def lt_proto_library(name, imports = [], **kwargs):
    """C++ code for NAME.proto, which may import the other schemas that `imports` names.

    Args:
      name: The schema's file name, without its extension.
      imports: Names of lt_proto_library targets in the same package.
      **kwargs: As for cc_library.
    """
    native.genrule(
        name = name + "_generate",
        srcs = [schema + ".proto" for schema in [name] + imports],
        outs = [name + ".pb.cc", name + ".pb.h"],
        cmd = "$(location @layertap_deps//:bin/protoc) -I{0} --cpp_out=$(GENDIR)/{0} $(location {1}.proto)".format(WORKSPACE_ROOT, name),
        tools = ["@layertap_deps//:bin/protoc"],
    )
    native.cc_library(
        name = name,
        srcs = [name + ".pb.cc"],
        hdrs = [name + ".pb.h"],
        copts = DEPENDENCY_COPTS,
        include_prefix = "layertap/" + native.package_name(),
        linkstatic = True,
        deps = [":" + schema for schema in imports] + ["@layertap_deps//:protobuf"],
        **kwargs
    )
