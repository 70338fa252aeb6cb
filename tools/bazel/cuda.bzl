"""Compiles device code with nvcc."""

load("@layertap_cuda//:config.bzl", "CUDA")

_FLAGS = ["-std=c++20", "-O3", "-Xcompiler=-fPIC,-Wall"]

# The device code uses nothing newer than Ampere, so two passes of the compiler's slow front end
# serve all seven architectures. The PTX serves later ones.
_ARCHITECTURES = [
    "-gencode=arch=compute_75,code=sm_75",
    "-gencode=arch=compute_80,code=[sm_80,sm_86,sm_89,sm_90,sm_100,sm_120,compute_80]",
]

def if_cuda(labels):
    """`labels` where the CUDA backend can be built, and else nothing."""
    return [] if CUDA["missing"] else labels

def _nvcc_impl(ctx):
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )
    objects = []
    for source in ctx.files.srcs:
        output = ctx.actions.declare_file(source.basename + (".ptx" if ctx.attr.ptx else ".pic.o"))
        arguments = ctx.actions.args().add_all(_FLAGS)
        arguments.add_all(["-ptx", "-arch=compute_80"] if ctx.attr.ptx else ["-c"] + _ARCHITECTURES)
        if CUDA["compiler"]:
            arguments.add("-ccbin", CUDA["compiler"])
        arguments.add_all(context.includes, format_each = "-I%s")
        arguments.add_all([source, "-o", output])
        ctx.actions.run(
            executable = CUDA["nvcc"],
            arguments = [arguments],
            inputs = depset([source], transitive = [context.headers]),
            outputs = [output],
            # Only so that another nvcc does not find this one's results in the cache.
            env = {"LAYERTAP_NVCC_VERSION": CUDA["version"]},
            use_default_shell_env = True,
            mnemonic = "Nvcc",
            progress_message = "Compiling %{input} with nvcc",
        )
        objects.append(output)
    return [DefaultInfo(files = depset(objects))]

nvcc_objects = rule(
    doc = "One object file for each .cu file, to list in the `srcs` of a C++ rule.",
    implementation = _nvcc_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "ptx": attr.bool(doc = "Gives the PTX from which Ampere and later are compiled instead."),
        "srcs": attr.label_list(allow_files = [".cu"]),
    },
)
