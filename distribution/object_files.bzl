"""Lets a shared library keep the code that nothing in it refers to."""

def _object_files_impl(ctx):
    return [DefaultInfo(files = depset([
        file
        for dep in ctx.attr.deps
        for linker_input in dep[CcInfo].linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
        for file in library.pic_objects
    ]))]

object_files = rule(
    doc = "The object files of `deps` and of all that they depend on, for the `srcs` of a C++ rule.",
    implementation = _object_files_impl,
    attrs = {"deps": attr.label_list(providers = [CcInfo])},
)
