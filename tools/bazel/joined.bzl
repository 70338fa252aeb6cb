"""Compiles a target's source files as one unit.

Most of a small file's time goes to its headers and their templates. Joined, the files pay for those
once, which about halves the first build, and shortens clang-tidy's run.
"""

def _joined_source_impl(ctx):
    lines = ['#include "%s"  // NOLINT(bugprone-suspicious-include)\n' % x for x in ctx.attr.paths]
    ctx.actions.write(ctx.outputs.out, "".join(lines))

_joined_source = rule(
    implementation = _joined_source_impl,
    attrs = {
        "out": attr.output(),
        "paths": attr.string_list(),
    },
)

def join_sources(name, srcs, apart, testonly = None):
    """What a C++ rule needs to compile `srcs` as NAME.joined.cc.

    Args:
      name: The rule's name.
      srcs: Its sources.
      apart: Those that stay units of their own, such as generated files and those that Highway includes again.
      testonly: As for the rule.

    Returns:
      A struct of the rule's `srcs`, and of `deps` to add to it.
    """
    joined = [x for x in srcs if x.endswith(".cc") and ":" not in x and x not in apart]
    package = native.package_name()

    # The CPU's loops are tuned one file at a time, and their speed depends on what is inlined.
    if len(joined) < 2 or package.startswith("kernels/cpu"):
        return struct(srcs = srcs, deps = [])
    _joined_source(
        name = name + "_join",
        out = name + ".joined.cc",
        paths = [package + "/" + x for x in joined],
        testonly = testonly,
    )
    native.cc_library(name = name + "_parts", textual_hdrs = joined, testonly = testonly)
    return struct(
        srcs = [name + ".joined.cc"] + [x for x in srcs if x not in joined],
        deps = [name + "_parts"],
    )
