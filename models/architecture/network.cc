#include "layertap/models/architecture/network.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/models/checkpoint/listing.h"

namespace layertap::models {
namespace {

// Each is tried by building the model's graph.
constexpr size_t kMaxNetworks = 64;
constexpr size_t kMaxListedNetworks = 16;

bool IsNumber(std::string_view part) {
  return !part.empty() && std::ranges::all_of(part, absl::ascii_isdigit);
}

// torch.compile, activation checkpointing and FSDP can wrap any module, and with `has_chunks`,
// blocks.CHUNK.BLOCK becomes blocks.BLOCK.
std::string WithoutWrappers(std::string_view key, bool has_chunks) {
  std::vector<std::string_view> parts;
  for (const std::string_view part : absl::StrSplit(key, '.')) {
    if (part == "_orig_mod" || part == "_checkpoint_wrapped_module" ||
        part == "_fsdp_wrapped_module") {
      continue;
    }
    if (has_chunks && parts.size() > 1 && parts[parts.size() - 2] == "blocks" &&
        IsNumber(parts.back()) && IsNumber(part)) {
      parts.pop_back();
    }
    parts.push_back(part);
  }
  return absl::StrJoin(parts, ".");
}

// For each prefix, how many of its keys go on with a name of one of `parameters`.
std::vector<std::pair<std::string_view, size_t>> CountMatches(
    const KeyedTensors& tensors, const Architecture& architecture,
    const std::vector<Parameter>& parameters) {
  const WeightLayout layout = architecture.Layout();
  std::set<std::string, std::less<>> wanted;
  size_t longest = 0;
  for (const Parameter& parameter : parameters) {
    for (std::string& name : layout.SpellingsOf(parameter.name)) {
      longest = std::max(longest, name.size());
      wanted.insert(std::move(name));
    }
  }
  std::map<std::string_view, size_t> matches = {{"", 0}};
  for (const auto& entry : tensors) {
    const std::string_view key = entry.first;
    for (size_t start = key.size() - std::min(key.size(), longest); start < key.size(); ++start) {
      if ((start == 0 || absl::StrContains("._/:", key[start - 1])) &&
          wanted.contains(key.substr(start))) {
        ++matches[key.substr(0, start)];
      }
    }
  }
  std::vector<std::pair<std::string_view, size_t>> ranked(matches.begin(), matches.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second; });
  return ranked;
}

// Keeps the networks that pass `test`, unless none does.
bool NarrowTo(std::vector<Network>& networks, const std::function<bool(const Network&)>& test) {
  if (std::ranges::none_of(networks, test)) return false;
  std::erase_if(networks, std::not_fn(test));
  return true;
}

// The strictest reading of `key` that selects something wins: all of a prefix, its start, whole
// parts of it, or any piece of it.
bool NarrowByKey(std::vector<Network>& networks, const KeyedTensors& tensors,
                 std::string_view key) {
  if (key == ".") return NarrowTo(networks, [](const Network& n) { return n.prefix().empty(); });
  const std::string piece = WithoutWrappers(absl::StripSuffix(key, "."), false);
  const std::string start = piece + ".";
  const auto has_whole = [&, inner = "." + start](std::string_view text) {
    return text.starts_with(start) || absl::StrContains(text, inner);
  };
  if (NarrowTo(networks, [&](const Network& n) { return n.prefix() == start; }) ||
      NarrowTo(networks, [&](const Network& n) { return n.prefix().starts_with(start); }) ||
      NarrowTo(networks, [&](const Network& n) { return has_whole(n.prefix()); })) {
    return true;
  }
  // If the file has this very key, the user did not mean a piece of a longer one.
  return std::ranges::none_of(tensors, [&](const auto& entry) { return has_whole(entry.first); }) &&
         NarrowTo(networks, [&](const Network& n) { return absl::StrContains(n.prefix(), piece); });
}

// The key at the top of the file that timm's load_state_dict prefers, or "".
std::string EmaKey(const Contents& contents) {
  for (const std::string key : {"state_dict_ema", "model_ema"}) {
    const auto is_within = [start = key + "."](const StoredTensor& tensor) {
      return tensor.container.starts_with(start);
    };
    if (std::ranges::any_of(contents.tensors, is_within) ||
        std::ranges::count(contents.modules, key) > 0) {
      return key;
    }
  }
  return "";
}

}  // namespace

KeyedTensors KeyTensors(const Contents& contents, const Architecture& architecture) {
  const bool has_chunks = architecture.Layout().chunked_blocks;
  KeyedTensors tensors;
  for (const StoredTensor& tensor : contents.tensors) {
    std::string key = WithoutWrappers(tensor.container + tensor.name, has_chunks);
    const auto same = tensors.find(key);
    if (same == tensors.end() || tensor.view == nullptr || same->second->view != tensor.view) {
      tensors.emplace(std::move(key), &tensor);
    }
  }
  return tensors;
}

std::string Network::label() const {
  return prefix_.empty() ? "." : prefix_.substr(0, prefix_.size() - 1);
}

const StoredTensor* Network::Find(std::string_view name) const {
  const WeightLayout layout = architecture_->Layout();
  std::string_view prefix = prefix_;
  // A head of transformers lies beside the backbone's prefix.
  if (std::ranges::any_of(layout.heads,
                          [&](std::string_view head) { return name.starts_with(head); })) {
    const std::string_view outer = absl::StripSuffix(prefix, architecture_->key_prefix);
    if (outer.empty() || outer.ends_with('.')) prefix = outer;
  }
  for (const std::string& spelling : layout.SpellingsOf(name)) {
    const auto found = tensors_->find(absl::StrCat(prefix, spelling));
    if (found != tensors_->end()) return found->second;
  }
  return nullptr;
}

std::vector<std::pair<std::string_view, const StoredTensor*>> Network::Members() const {
  std::vector<std::pair<std::string_view, const StoredTensor*>> members;
  for (auto entry = tensors_->lower_bound(prefix_);
       entry != tensors_->end() && entry->first.starts_with(prefix_); ++entry) {
    members.emplace_back(std::string_view(entry->first).substr(prefix_.size()), entry->second);
  }
  return members;
}

absl::StatusOr<std::vector<Network>> FindNetworks(const Contents& contents,
                                                  const KeyedTensors& tensors,
                                                  const Architecture& architecture,
                                                  const std::vector<Parameter>& parameters,
                                                  std::string_view key) {
  const auto ranked = CountMatches(tensors, architecture, parameters);
  if (ranked[0].second == 0) {
    return InvalidArgument("no name in the checkpoint is one of ", architecture.name,
                           "'s, such as ", Quote(parameters.back().name), ". Its first is ",
                           Quote(contents.tensors[0].container + contents.tensors[0].name),
                           AdviceOnModules(contents));
  }
  std::vector<Network> networks;
  for (const auto& [prefix, matches] : ranked) {
    if (2 * matches < parameters.size()) break;
    networks.emplace_back(tensors, architecture, std::string(prefix));
  }
  if (networks.empty()) {
    return std::vector{Network(tensors, architecture, std::string(ranked[0].first))};
  }
  if (!key.empty() && !NarrowByKey(networks, tensors, key)) {
    return InvalidArgument("options.weights_key ", Quote(key), " selects no ", architecture.name,
                           " in the checkpoint, which has ", ListLabels(networks));
  }
  const std::string ema = architecture.library == Library::kTimm ? EmaKey(contents) : "";
  if (!ema.empty() &&
      !NarrowTo(networks, [&](const Network& n) { return n.prefix().starts_with(ema + "."); }) &&
      key.empty()) {
    return InvalidArgument("timm would take the EMA weights under ", Quote(ema),
                           ", which are no state dict of ", architecture.name,
                           ": give options.weights_key with one of ", ListLabels(networks));
  }
  if (networks.size() > kMaxNetworks) {
    return InvalidArgument("the checkpoint holds more than ", kMaxNetworks,
                           " networks: give options.weights_key with one of ",
                           ListLabels(networks));
  }
  return networks;
}

std::string ListLabels(const std::vector<Network>& networks) {
  std::vector<std::string> labels;
  labels.reserve(networks.size());
  for (const Network& network : networks) labels.push_back(network.label());
  std::ranges::sort(labels);
  return ListNames(labels, kMaxListedNetworks);
}

}  // namespace layertap::models
