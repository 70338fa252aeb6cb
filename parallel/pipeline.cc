#include "layertap/parallel/pipeline.h"

#include <algorithm>
#include <cstring>

#include "layertap/core/errors.h"
#include "layertap/core/memory.h"

namespace layertap {
namespace {

// The largest value that one row has.
int64_t RowBytes(const Graph& graph) {
  int64_t largest = 1;
  for (const Node& node : graph.nodes) {
    if (BatchAxis(node.type.dims) < 0) continue;
    largest = std::max(largest, ArraySpec{node.type.dtype, Resolve(node.type.dims, 1)}.bytes());
  }
  return largest;
}

}  // namespace

absl::Status Pipeline::Prepare(ConstantTable& constants) {
  constants_ = &constants;
  for (auto* stream : {&uploads_, &kernels_, &downloads_}) {
    LAYERTAP_ASSIGN_OR_RETURN(*stream, device_.NewStream());
  }
  // Unsplit batches replace programs and memory, which must not happen under a chunk in flight.
  slots_.resize(device_.info().discrete && workload_.splits_rows ? 2 : 1);
  for (Slot& slot : slots_) {
    for (auto* event : {&slot.uploaded, &slot.computed, &slot.downloaded}) {
      LAYERTAP_ASSIGN_OR_RETURN(*event, device_.NewEvent());
    }
  }
  const std::vector<int64_t> sizes =
      workload_.splits_rows ? device_.BatchSizes(RowBytes(workload_.lowered), workload_.batch_size)
                            : std::vector<int64_t>{1};
  max_rows_ = workload_.splits_rows ? sizes.back() : workload_.batch_size;
  for (const int64_t rows : sizes) LAYERTAP_RETURN_IF_ERROR(AddProgram(rows, constants));
  return GrowMemory();
}

absl::Status Pipeline::AddProgram(int64_t rows, ConstantTable& constants) {
  LAYERTAP_ASSIGN_OR_RETURN(Program program,
                            Program::Compile(workload_.lowered, rows, device_, constants));
  programs_.emplace(rows, std::move(program));
  return absl::OkStatus();
}

absl::Status Pipeline::GrowMemory() {
  int64_t arena_bytes = 1;
  int64_t port_bytes = 1;
  for (const auto& entry : programs_) {
    arena_bytes = std::max(arena_bytes, entry.second.arena_bytes());
    port_bytes = std::max(port_bytes, entry.second.port_bytes());
  }
  if (arena_bytes > arena_bytes_) {
    LAYERTAP_ASSIGN_OR_RETURN(arena_, device_.Allocate(arena_bytes));
    arena_bytes_ = arena_bytes;
  }
  if (port_bytes <= port_bytes_) return absl::OkStatus();
  for (Slot& slot : slots_) {
    LAYERTAP_ASSIGN_OR_RETURN(slot.ports, device_.Allocate(port_bytes));
    LAYERTAP_ASSIGN_OR_RETURN(slot.staging, device_.AllocateStaging(port_bytes));
  }
  port_bytes_ = port_bytes;
  return absl::OkStatus();
}

int64_t Pipeline::ChunkSize(int64_t left, int64_t share) const {
  if (!workload_.splits_rows) return left;
  const int64_t rows = std::min({left, share, max_rows()});
  return device_.info().discrete ? rows : std::prev(programs_.upper_bound(rows))->first;
}

absl::StatusOr<Program*> Pipeline::ProgramFor(int64_t rows) {
  if (workload_.splits_rows) return &programs_.lower_bound(rows)->second;
  if (!programs_.contains(rows)) {
    programs_.clear();
    // Packings do not depend on the rows, so this finds the entries that Prepare made.
    ConstantTable same = *constants_;
    LAYERTAP_RETURN_IF_ERROR(AddProgram(rows, same));
    if (same.uses().size() != constants_->uses().size()) {
      programs_.clear();
      return Internal("a kernel's packing depends on the number of rows");
    }
  }
  LAYERTAP_RETURN_IF_ERROR(GrowMemory());
  return &programs_.begin()->second;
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
    if (!tensor.device().empty()) {
      if (bytes > 0) LAYERTAP_RETURN_IF_ERROR(uploads_->Copy(from, to, bytes));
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
    LAYERTAP_RETURN_IF_ERROR(copy(output, slot.chunk.batch->output(i) + begin * output.row_bytes,
                                  bytes, slot.chunk.batch->is_on_host(i)));
  }
  return absl::OkStatus();
}

absl::Status Pipeline::Enqueue(Slot& slot) {
  LAYERTAP_ASSIGN_OR_RETURN(slot.program, ProgramFor(slot.chunk.rows.count));
  const Program::Memory memory = {arena_.get(), slot.ports.get(),
                                  slot.chunk.batch->snapshot().devices[index_].addresses};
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

std::pair<Chunk, absl::Status> Pipeline::Finish() {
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
  return {std::exchange(slot.chunk, {}),
          CatchOutOfMemory([&] { return WithContext(status, device_.info().name); })};
}

}  // namespace layertap
