#include "layertap/models/onnx/order.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

namespace layertap::onnx {
namespace {

// The operation's inputs, and the tensors that its branches or its body take from around it.
std::vector<std::string_view> Reads(const Operation& operation) {
  std::vector<std::string_view> names(operation.inputs.begin(), operation.inputs.end());
  for (const auto& [key, attribute] : operation.attributes) {
    const auto* nested = std::get_if<std::shared_ptr<const Subgraph>>(&attribute);
    if (nested == nullptr) continue;
    const Subgraph& graph = **nested;
    std::set<std::string_view> outside(graph.outputs.begin(), graph.outputs.end());
    for (const Operation& inner : graph.operations) {
      for (const std::string_view name : Reads(inner)) outside.insert(name);
    }
    for (const Operation& inner : graph.operations) {
      for (const std::string& name : inner.outputs) outside.erase(name);
    }
    for (const Declaration& input : graph.inputs) outside.erase(input.name);
    for (const Weight& weight : graph.weights) outside.erase(weight.name);
    names.insert(names.end(), outside.begin(), outside.end());
  }
  return names;
}

std::vector<size_t> Order(const std::vector<Operation>& operations) {
  std::map<std::string_view, size_t> producers;
  for (size_t i = 0; i < operations.size(); ++i) {
    for (const std::string& name : operations[i].outputs) {
      if (!name.empty()) producers.emplace(name, i);
    }
  }
  struct Visit {
    size_t operation;
    std::vector<std::string_view> reads;
    size_t next = 0;
  };
  // Recursion would overflow on a long chain.
  std::vector<Visit> stack;
  std::vector<bool> seen(operations.size());
  const auto visit = [&](size_t i) {
    if (!seen[i]) stack.push_back({i, Reads(operations[i])});
    seen[i] = true;
  };
  std::vector<size_t> order;
  for (size_t i = 0; i < operations.size(); ++i) {
    for (visit(i); !stack.empty();) {
      Visit& top = stack.back();
      if (top.next == top.reads.size()) {
        order.push_back(top.operation);
        stack.pop_back();
      } else if (const auto found = producers.find(top.reads[top.next++]);
                 found != producers.end()) {
        visit(found->second);
      }
    }
  }
  return order;
}

}  // namespace

void SortOperations(Subgraph& graph) {
  const std::vector<size_t> order = Order(graph.operations);
  graph.reordered = !std::ranges::is_sorted(order);
  if (!graph.reordered) return;
  std::vector<Operation> sorted;
  sorted.reserve(order.size());
  for (const size_t i : order) sorted.push_back(std::move(graph.operations[i]));
  graph.operations = std::move(sorted);
}

}  // namespace layertap::onnx
