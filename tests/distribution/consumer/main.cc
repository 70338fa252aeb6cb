// The README's first command, as a program of someone who has installed Layertap.
#include <iostream>

#include "layertap/core/status_macros.h"
#include "layertap/job/job.h"
#include "layertap/models/load.h"

namespace {

absl::Status Run(const char* name, const char* photos, const char* output) {
  LAYERTAP_ASSIGN_OR_RETURN(const layertap::Model model, layertap::LoadModel(name));
  LAYERTAP_ASSIGN_OR_RETURN(
      const layertap::Extractor extractor,
      layertap::MakeExtractor(model, {"mid=layer3:mean", "last=layer4:mean"}, {}));
  // Parquet shows that the libraries that are loaded on demand are found too.
  const layertap::JobOptions options = {.inputs = {photos},
                                        .output = output,
                                        .executor = {.devices = "cpu"},
                                        .format = layertap::FeatureFormat::kParquet};
  return layertap::RunJob(extractor, options).status();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = argc == 4 ? Run(argv[1], argv[2], argv[3])
                                        : absl::InvalidArgumentError("give MODEL PHOTOS OUTPUT");
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
