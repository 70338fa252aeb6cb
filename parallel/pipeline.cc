#include "layertap/parallel/pipeline.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"

namespace layertap {

absl::Status Pipeline::Open() {
  for (auto* stream : {&uploads_, &kernels_, &downloads_}) {
    LAYERTAP_ASSIGN_OR_RETURN(*stream, device_.NewStream());
  }
  slots_.resize(device_.info().discrete ? 2 : 1);
  for (Slot& slot : slots_) {
    for (auto* event : {&slot.uploaded, &slot.computed, &slot.downloaded}) {
      LAYERTAP_ASSIGN_OR_RETURN(*event, device_.NewEvent());
    }
  }
  return absl::OkStatus();
}

absl::Status Pipeline::Compile(ConstantTable& constants) {
  const Variant& usual = *workload_.usual;
  for (const int64_t rows : workload_.splits_rows ? device_.BatchSizes(usual.row_bytes, limit_)
                                                  : std::vector<int64_t>{1}) {
    absl::StatusOr<Program> program = Program::Compile(usual.lowered, rows, device_, constants);
    if (program.ok()) {
      programs_.emplace(rows, *std::move(program));
      continue;
    }
    absl::Status status = program.status();
    // A GPU tries its kernels as it chooses them, which takes memory.
    if (!absl::IsResourceExhausted(status) || !MayShrinkTo(programs_.size())) return status;
    shrunk_by_ = std::move(status);
    break;
  }
  return absl::OkStatus();
}

absl::Status Pipeline::Allocate(const std::function<absl::Status()>& try_out) {
  while (true) {
    absl::Status status;
    for (const auto& entry : std::views::reverse(programs_)) {
      for (Slot& slot : slots_) {
        if (status.ok()) status = GrowMemory(slot, entry.second);
      }
    }
    if (status.ok()) status = try_out();
    if (!absl::IsResourceExhausted(status) || !Shrink(status)) return status;
  }
}

bool Pipeline::Shrink(const absl::Status& cause) {
  if (!MayShrinkTo(std::ssize(programs_) - 1)) return false;
  programs_.erase(std::prev(programs_.end()));
  arena_ = nullptr;
  arena_bytes_ = 0;
  for (Slot& slot : slots_) {
    slot.ports = slot.staging = nullptr;
    slot.port_bytes = 0;
  }
  cache_.Clear();
  shrunk_by_ = cause;
  return true;
}

std::vector<std::string> Pipeline::TakeNotes() {
  if (shrunk_by_.ok()) return {};
  const absl::Status cause = std::exchange(shrunk_by_, absl::OkStatus());
  return {absl::StrCat("lowered the batch size of ", device_.info().name, " to ", max_rows(), " (",
                       cause.message(), ")")};
}

std::vector<int64_t> Pipeline::sizes() const {
  std::vector<int64_t> sizes;
  sizes.reserve(programs_.size());
  for (const auto& entry : programs_) sizes.push_back(entry.first);
  return sizes;
}

bool Pipeline::IsCompiledAhead(const Variant& variant) const {
  return workload_.splits_rows && !programs_.empty() && &variant == workload_.usual.get();
}

int64_t Pipeline::max_rows() const {
  return IsCompiledAhead(*workload_.usual) ? programs_.rbegin()->first : limit_;
}

int64_t Pipeline::arena_bytes() const {
  int64_t bytes = arena_bytes_;
  for (const Slot& slot : slots_) bytes += slot.port_bytes;
  return bytes;
}

absl::Status Pipeline::GrowMemory(Slot& slot, const Program& program) {
  if (const int64_t bytes = std::max<int64_t>(program.arena_bytes(), 1); bytes > arena_bytes_) {
    arena_ = nullptr;
    arena_bytes_ = 0;
    LAYERTAP_ASSIGN_OR_RETURN(arena_, device_.Allocate(bytes));
    arena_bytes_ = bytes;
  }
  if (const int64_t bytes = std::max<int64_t>(program.port_bytes(), 1); bytes > slot.port_bytes) {
    slot.ports = slot.staging = nullptr;
    slot.port_bytes = 0;
    LAYERTAP_ASSIGN_OR_RETURN(slot.ports, device_.Allocate(bytes));
    LAYERTAP_ASSIGN_OR_RETURN(slot.staging, device_.AllocateStaging(bytes));
    slot.port_bytes = bytes;
  }
  return absl::OkStatus();
}

int64_t Pipeline::ChunkSize(const Variant& variant, int64_t left, int64_t share) const {
  if (!workload_.splits_rows) return left;
  const bool pads = device_.info().discrete;
  if (IsCompiledAhead(variant)) {
    const int64_t rows = std::min({left, share, max_rows()});
    return pads ? rows : std::prev(programs_.upper_bound(rows))->first;
  }
  if (!pads) return std::min({left, share, variant.row_counts.back()});
  // Another size takes no more of a card's memory than the usual one, as long as one row fits in
  // that.
  const int64_t fitting = max_rows() * workload_.usual->row_bytes / variant.row_bytes;
  const auto most = std::ranges::upper_bound(variant.row_counts, std::max<int64_t>(fitting, 1));
  return std::min({left, share, *std::prev(most)});
}

int64_t Pipeline::Padded(const Variant& variant, int64_t rows) const {
  if (!workload_.splits_rows) return rows;
  if (IsCompiledAhead(variant)) {
    // A chunk that waits for its inspection may be from a program that was dropped since.
    return rows > max_rows() ? rows : programs_.lower_bound(rows)->first;
  }
  return *std::ranges::lower_bound(variant.row_counts, rows);
}

absl::Status Pipeline::Upload(const Slot& slot, const Program::Memory& memory) {
  const auto [begin, count] = slot.chunk.rows;
  for (size_t i = 0; i < slot.program->inputs().size(); ++i) {
    const Program::Transfer& input = slot.program->inputs()[i];
    const Tensor& tensor = slot.chunk.batch->input(i);
    const std::byte* from = tensor.address() + begin * input.row_bytes;
    std::byte* to = input.location.In(memory);
    int64_t bytes = input.row_bytes > 0 ? count * input.row_bytes : input.bytes;
    int64_t padded = input.bytes;
    const bool on_host = tensor.device().empty();
    if (!on_host || (device_.info().discrete && workload_.pinned->Holds(tensor.bytes()))) {
      if (bytes > 0) {
        LAYERTAP_RETURN_IF_ERROR(on_host ? uploads_->Upload(from, to, bytes)
                                         : uploads_->Copy(from, to, bytes));
      }
      // Only the padding is left.
      to += bytes;
      padded -= std::exchange(bytes, 0);
      if (padded == 0) continue;
    }
    if (device_.info().discrete || bytes < padded) {
      // Rows of padding are zeros, which are also valid indices.
      std::byte* staged = slot.staging.get() + input.staging_offset;
      std::fill(std::copy_n(from, bytes, staged), staged + padded, std::byte{0});
      from = staged;
    }
    LAYERTAP_RETURN_IF_ERROR(uploads_->Upload(from, to, padded));
  }
  return absl::OkStatus();
}

template <typename Copy>
absl::Status Pipeline::ForEachOutput(const Slot& slot, Copy copy) {
  const auto [begin, count] = slot.chunk.rows;
  for (size_t i = 0; i < slot.program->outputs().size(); ++i) {
    const Program::Transfer& output = slot.program->outputs()[i];
    // An output without a batch axis comes from the first chunk.
    const int64_t whole = begin == 0 ? output.bytes : 0;
    const int64_t bytes = output.row_bytes > 0 ? count * output.row_bytes : whole;
    if (bytes == 0) continue;
    const Tensor& tensor = slot.chunk.batch->output(i);
    // Nobody else sees the tensor before the batch has ended.
    std::byte* to = const_cast<std::byte*>(tensor.address()) + begin * output.row_bytes;
    LAYERTAP_RETURN_IF_ERROR(copy(output, to, bytes, tensor.device().empty()));
  }
  return absl::OkStatus();
}

absl::Status Pipeline::Enqueue(Slot& slot) {
  const Batch& batch = *slot.chunk.batch;
  const int64_t rows = Padded(*batch.variant(), slot.chunk.rows.count);
  std::span<const std::byte* const> constants;
  if (IsCompiledAhead(*batch.variant())) {
    slot.program = &programs_.at(rows);
    constants = batch.snapshot()->devices[index_].addresses;
  } else {
    LAYERTAP_ASSIGN_OR_RETURN(slot.cached, cache_.Get(*batch.variant(), rows, batch.snapshot()));
    slot.program = slot.cached->program.get();
    constants = slot.cached->addresses;
  }
  LAYERTAP_RETURN_IF_ERROR(GrowMemory(slot, *slot.program));
  slot.arena = arena_;
  const Program::Memory memory = {arena_.get(), slot.ports.get(), constants};
  LAYERTAP_RETURN_IF_ERROR(Upload(slot, memory));
  LAYERTAP_RETURN_IF_ERROR(uploads_->Record(*slot.uploaded));
  LAYERTAP_RETURN_IF_ERROR(kernels_->Wait(*slot.uploaded));
  LAYERTAP_RETURN_IF_ERROR(slot.program->Launch(*kernels_, memory));
  LAYERTAP_RETURN_IF_ERROR(kernels_->Record(*slot.computed));
  LAYERTAP_RETURN_IF_ERROR(downloads_->Wait(*slot.computed));
  LAYERTAP_RETURN_IF_ERROR(ForEachOutput(
      slot, [&](const Program::Transfer& output, std::byte* to, int64_t bytes, bool on_host) {
        const std::byte* from = output.location.In(memory);
        if (!on_host) return downloads_->Copy(from, to, bytes);
        if (device_.info().discrete) to = slot.staging.get() + output.staging_offset;
        return downloads_->Download(from, to, bytes);
      }));
  return downloads_->Record(*slot.downloaded);
}

void Pipeline::Begin(Chunk chunk) {
  Slot& slot = slots_[begun_++ % std::ssize(slots_)];
  slot.chunk = std::move(chunk);
  slot.status = CatchOutOfMemory([&] { return Enqueue(slot); });
}

Pipeline::Finished Pipeline::Finish() {
  Slot& slot = slots_[finished_++ % std::ssize(slots_)];
  absl::Status status = slot.status;
  if (status.ok()) status = CatchOutOfMemory([&] { return slot.downloaded->Synchronize(); });
  if (!status.ok()) {
    // Work that was queued before the failure may still use the batch. Draining it also runs the
    // next chunk's work, whose errors must not get lost.
    absl::Status later;
    for (auto* stream : {&uploads_, &kernels_, &downloads_}) {
      later.Update(CatchOutOfMemory([&] { return (*stream)->Synchronize(); }));
    }
    for (Slot& other : slots_) other.status.Update(later);
    // A library reports a lost device as some failure of its own.
    if (absl::IsAborted(later)) status = later;
  } else if (device_.info().discrete) {
    status = ForEachOutput(
        slot, [&](const Program::Transfer& output, std::byte* to, int64_t bytes, bool on_host) {
          if (on_host) std::memcpy(to, slot.staging.get() + output.staging_offset, bytes);
          return absl::OkStatus();
        });
  }
  slot.cached = nullptr;
  slot.arena = nullptr;
  return {std::exchange(slot.chunk, {}), status};
}

absl::Status Pipeline::Run(Chunk chunk) {
  Begin(std::move(chunk));
  return Finish().status;
}

absl::Status Pipeline::Fetch(const Tensor& part, std::span<std::byte> to) {
  const std::byte* from = part.address();
  if (!part.device().empty()) {
    const Slot& slot = *std::ranges::max_element(slots_, {}, &Slot::port_bytes);
    absl::Status status = downloads_->Copy(from, slot.ports.get(), std::ssize(to));
    if (status.ok()) {
      status = downloads_->Download(slot.ports.get(), slot.staging.get(), std::ssize(to));
    }
    status.Update(downloads_->Synchronize());
    LAYERTAP_RETURN_IF_ERROR(status);
    from = slot.staging.get();
  }
  std::memcpy(to.data(), from, to.size());
  return absl::OkStatus();
}

}  // namespace layertap
