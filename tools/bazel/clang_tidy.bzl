"""An aspect that runs clang-tidy on each C++ source as a cached action."""

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target or target.label.workspace_name:
        return []
    context = cc_common.merge_compilation_contexts(compilation_contexts = [
        library[CcInfo].compilation_context
        for library in [target] + getattr(ctx.rule.attr, "implementation_deps", []) +
                       getattr(ctx.rule.attr, "deps", [])
        if CcInfo in library
    ])
    flags = ctx.actions.args()
    flags.add_all(["-std=c++20", "-DNDEBUG"])
    flags.add_all(context.defines, format_each = "-D%s")
    for define in getattr(ctx.rule.attr, "local_defines", []):
        flags.add_all(ctx.tokenize(define), format_each = "-D%s")
    flags.add_all(context.includes, format_each = "-I%s")
    flags.add_all(context.quote_includes, before_each = "-iquote")
    flags.add_all(context.system_includes, before_each = "-isystem")

    config = "--config-file=" + ctx.file._config.path
    reports = []
    for source in getattr(ctx.rule.files, "srcs", []):
        if source.extension != "cc" or not (source.is_source or source.path.endswith(".joined.cc")):
            continue
        report = ctx.actions.declare_file("%s.tidy/%s.passed" % (target.label.name, source.short_path))
        ctx.actions.run_shell(
            command = 'report=$1; shift; "$@" && touch "$report"',
            arguments = [report.path, ctx.file._tool.path, "--quiet", config, source.path, "--", flags],
            inputs = depset([source, ctx.file._tool, ctx.file._config], transitive = [context.headers]),
            outputs = [report],
            mnemonic = "ClangTidy",
            progress_message = "Tidying " + source.short_path,
            use_default_shell_env = True,
        )
        reports.append(report)
    return [OutputGroupInfo(tidy = depset(reports))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_tool": attr.label(default = "@layertap_lint//:clang-tidy", allow_single_file = True),
    },
)
