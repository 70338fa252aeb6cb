// NumPy's .npy format.
#ifndef LAYERTAP_DATA_NPY_H_
#define LAYERTAP_DATA_NPY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "layertap/core/dtype.h"
#include "layertap/core/shape.h"
#include "layertap/data/file_io.h"

namespace layertap {

// What comes before the elements of a little-endian array in C order. NumPy has no bf16.
std::string NpyHeader(DType dtype, const Shape& shape);

// An array in either order and either byte order, read one row at a time by any thread.
class NpyArray {
 public:
  // Fails for anything but numbers, and for a file that is shorter than its header says.
  static absl::StatusOr<NpyArray> Open(const std::string& path);

  const File& file() const { return file_; }
  const Shape& shape() const { return type_.shape; }
  // "float32", "uint8"
  std::string type_name() const;

  // Floats convert to f32 and f64, and whole numbers to whole numbers. Whole numbers never become
  // floats, since they would be pixels that nobody has scaled.
  bool ConvertsTo(DType dtype) const;
  // Writes a row in C order. Fails for a whole number that does not fit.
  absl::Status ReadRow(int64_t row, DType dtype, std::byte* target) const;

  struct Type {
    Shape shape;
    char kind = 'f';
    int size = 4;
    bool big_endian = false;
    bool fortran_order = false;
  };

 private:
  NpyArray(File file, Type type, int64_t offset)
      : file_(std::move(file)), type_(std::move(type)), offset_(offset) {}

  absl::Status ReadStoredRow(int64_t row, std::span<char> target) const;

  File file_;
  Type type_;
  int64_t offset_;
  // For Fortran order, where a row is spread over the whole file.
  std::shared_ptr<const MappedFile> mapping_;
};

}  // namespace layertap

#endif  // LAYERTAP_DATA_NPY_H_
