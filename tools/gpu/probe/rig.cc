#include "layertap/tools/gpu/probe/rig.h"

#include <algorithm>

#include "layertap/core/errors.h"
#include "layertap/runtime/passes.h"
#include "layertap/tools/gpu/probe/record.h"

namespace layertap::probe {

class Rig::HookedKernel final : public Kernel {
 public:
  HookedKernel(std::unique_ptr<Kernel> inner, KernelSpec spec, const Hook& hook)
      : inner_(std::move(inner)), spec_(std::move(spec)), hook_(hook) {}

  std::optional<Packing> packing(int operand) const override { return inner_->packing(operand); }
  int64_t scratch_bytes() const override { return inner_->scratch_bytes(); }
  bool may_overwrite_last() const override { return inner_->may_overwrite_last(); }
  bool scans(int operand) const override { return inner_->scans(operand); }
  absl::Status Launch(Stream& stream, const KernelArgs& args) override {
    return hook_ ? hook_(spec_, *inner_, args) : inner_->Launch(stream, args);
  }

 private:
  std::unique_ptr<Kernel> inner_;
  KernelSpec spec_;
  const Hook& hook_;
};

// Only for Program::Compile.
class Rig::HookedDevice final : public Device {
 public:
  explicit HookedDevice(Rig& rig) : rig_(rig), inner_(*rig.device_) {}

  const DeviceInfo& info() const override { return inner_.info(); }
  std::vector<int64_t> BatchSizes(int64_t row_bytes, int64_t limit) const override {
    return inner_.BatchSizes(row_bytes, limit);
  }
  absl::StatusOr<Buffer> Allocate(int64_t bytes) override { return inner_.Allocate(bytes); }
  absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) override {
    return inner_.AllocateStaging(bytes);
  }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override { return inner_.NewStream(); }
  absl::StatusOr<std::unique_ptr<Event>> NewEvent() override { return inner_.NewEvent(); }
  absl::StatusOr<std::unique_ptr<Kernel>> Compile(const KernelSpec& spec) override {
    rig_.compiling_ = Describe(spec);
    LAYERTAP_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, inner_.Compile(spec));
    return std::make_unique<HookedKernel>(std::move(kernel), spec, rig_.hook_);
  }
  absl::StatusOr<std::unique_ptr<Kernel>> CompileAlarms(
      int64_t rows, const std::optional<ArraySpec>& output) override {
    return inner_.CompileAlarms(rows, output);
  }

 private:
  Rig& rig_;
  Device& inner_;
};

std::string Describe(const KernelSpec& spec) {
  std::string text = ToString(spec.op);
  for (const ArraySpec& operand : spec.operands) {
    absl::StrAppend(&text, " ", DTypeName(operand.dtype), ToString(operand.shape));
  }
  return absl::StrCat(text, " -> ", DTypeName(spec.result.dtype), ToString(spec.result.shape));
}

bool IsProduct(const KernelSpec& spec) {
  return std::holds_alternative<op::Conv>(spec.op) || std::holds_alternative<op::Linear>(spec.op) ||
         std::holds_alternative<op::MatMul>(spec.op) ||
         std::holds_alternative<op::Attention>(spec.op);
}

absl::StatusOr<std::unique_ptr<Rig>> Rig::Create(std::shared_ptr<Backend> backend,
                                                 const Model& model, Precision precision) {
  std::unique_ptr<Rig> rig(new Rig);
  LAYERTAP_ASSIGN_OR_RETURN(auto devices, backend->Open({.ordinals = {0}, .precision = precision}));
  rig->backend_ = std::move(backend);
  rig->device_ = std::move(devices[0]);
  LAYERTAP_ASSIGN_OR_RETURN(rig->stream_, rig->device_->NewStream());
  LAYERTAP_ASSIGN_OR_RETURN(rig->graph_, Lower(model.graph(), /*optimize=*/true));
  rig->sources_ = model.constants();
  return rig;
}

Rig::~Rig() {
  if (stream_ != nullptr) stream_->Synchronize().IgnoreError();
}

std::vector<int64_t> Rig::BatchSizes(int64_t batch) const {
  const std::vector<int64_t> sizes = device_->BatchSizes(1, batch);
  return {sizes.rbegin(), sizes.rend()};
}

absl::Status Rig::Load(const Tensor& input) {
  LAYERTAP_RETURN_IF_ERROR(stream_->Synchronize());
  HookedDevice device(*this);
  ConstantTable table;
  LAYERTAP_ASSIGN_OR_RETURN(program_, Program::Compile(graph_, input.shape()[0], device, table));
  for (const std::string& note : device_->TakeNotes()) Record("note", {{"text", note}});
  LAYERTAP_RETURN_IF_ERROR(UploadConstants(table));
  LAYERTAP_ASSIGN_OR_RETURN(arena_, device_->Allocate(program_->arena_bytes()));
  LAYERTAP_ASSIGN_OR_RETURN(ports_, device_->Allocate(program_->port_bytes()));
  return Write(program_->inputs()[0].location.In(memory()), input.bytes());
}

absl::Status Rig::UploadConstants(const ConstantTable& table) {
  const ConstantFolder folder(graph_, sources_);
  const Device* const devices[] = {device_.get()};
  addresses_.clear();
  for (const ConstantUse& use : table.uses()) {
    Buffer& constant = constants_[folder.Recipe(use)];
    if (constant == nullptr) {
      const auto fill = [&](std::byte* to) { return folder.Write(use, to); };
      LAYERTAP_ASSIGN_OR_RETURN(const auto copies,
                                backend_->Replicate(folder.Bytes(use), fill, devices));
      constant = copies[0];
    }
    addresses_.push_back(constant.get());
  }
  return absl::OkStatus();
}

absl::Status Rig::Launch(Hook hook) {
  hook_ = std::move(hook);
  return program_->Launch(*stream_, memory());
}

absl::StatusOr<std::vector<float>> Rig::Output() {
  const Program::Transfer& output = program_->outputs()[0];
  return Read(output.location.In(memory()), DType::kF32, output.bytes / 4);
}

absl::Status Rig::SpoilOutput() {
  const Program::Transfer& output = program_->outputs()[0];
  return Write(output.location.In(memory()), std::vector(output.bytes, std::byte{0xff}));
}

absl::StatusOr<std::byte*> Rig::Staging(int64_t bytes) {
  if (bytes > staging_bytes_) {
    LAYERTAP_ASSIGN_OR_RETURN(staging_, device_->AllocateStaging(bytes));
    staging_bytes_ = bytes;
  }
  return staging_.get();
}

absl::StatusOr<std::vector<std::byte>> Rig::Read(const std::byte* address, int64_t bytes) {
  LAYERTAP_ASSIGN_OR_RETURN(std::byte* staging, Staging(bytes));
  LAYERTAP_RETURN_IF_ERROR(stream_->Download(address, staging, bytes));
  LAYERTAP_RETURN_IF_ERROR(stream_->Synchronize());
  return std::vector(staging, staging + bytes);
}

absl::StatusOr<std::vector<float>> Rig::Read(const std::byte* address, DType dtype, int64_t count) {
  LAYERTAP_ASSIGN_OR_RETURN(const auto bytes, Read(address, count * ByteSize(dtype)));
  std::vector<float> values(count);
  ConvertToFloat(dtype, bytes.data(), count, values.data());
  return values;
}

absl::Status Rig::Write(std::byte* address, std::span<const std::byte> bytes) {
  LAYERTAP_ASSIGN_OR_RETURN(std::byte* staging, Staging(std::ssize(bytes)));
  std::ranges::copy(bytes, staging);
  LAYERTAP_RETURN_IF_ERROR(stream_->Upload(staging, address, std::ssize(bytes)));
  return stream_->Synchronize();
}

}  // namespace layertap::probe
