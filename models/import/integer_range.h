// The numbers that an integer type holds, for the types of quantised models that DType lacks.
#ifndef LAYERTAP_MODELS_IMPORT_INTEGER_RANGE_H_
#define LAYERTAP_MODELS_IMPORT_INTEGER_RANGE_H_

namespace layertap::importer {

// Both ends belong to it.
struct IntegerRange {
  int low;
  int high;
};

}  // namespace layertap::importer

#endif  // LAYERTAP_MODELS_IMPORT_INTEGER_RANGE_H_
