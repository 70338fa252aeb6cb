// Loads the model that its argument names, and prints its fingerprint.
#include <iostream>

#include "layertap/graph/model_file.h"
#include "layertap/models/load.h"

int main(int argc, char** argv) {
  const auto model = layertap::LoadModel(argc > 1 ? argv[1] : "");
  const auto fingerprint = model.ok() ? layertap::Fingerprint(*model) : model.status();
  if (fingerprint.ok()) {
    std::cout << *fingerprint << "\n";
  } else {
    std::cerr << fingerprint.status().message() << "\n";
  }
  return fingerprint.ok() ? 0 : 1;
}
