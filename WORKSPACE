workspace(name = "layertap")

load("//third_party:python.bzl", "python_repository")
load("//third_party:repositories.bzl", "layertap_repositories")

layertap_repositories()

python_repository(name = "layertap_python")

# Bazel asks for these four implicitly. The stand-ins keep it from downloading them.
[local_repository(
    name = name,
    path = "third_party/stubs/" + name,
) for name in [
    "bazel_skylib",
    "remote_coverage_tools",
    "rules_cc",
    "rules_python",
]]
