#include "layertap/data/sources/arrays.h"

#include <algorithm>
#include <set>
#include <utility>

#include "layertap/core/errors.h"
#include "layertap/core/text.h"
#include "layertap/data/paths.h"

namespace layertap {
namespace {

// The port's position, and the file.
absl::StatusOr<std::pair<size_t, std::string>> Bind(const std::string& input,
                                                    const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) {
    if (input.starts_with(port.name + "="))
      return std::pair(names.size(), input.substr(port.name.size() + 1));
    names.push_back(port.name);
  }
  const size_t equals = input.find('=');
  if (equals != std::string::npos && !Exists(input) && Exists(input.substr(equals + 1))) {
    const std::string name = input.substr(0, equals);
    return NotFound("the taps need no input named ", Quote(name), SuggestNames(name, names));
  }
  if (ports.size() == 1) return std::pair(size_t{0}, input);
  return InvalidArgument("the model has ", ports.size(), " inputs, so say which one ", Quote(input),
                         " is, as in ", Quote(ports[0].name + "=" + input));
}

absl::Status AddRows(const std::vector<std::string>& paths, const std::vector<Port>& ports,
                     ItemList& items) {
  Source source = {Source::Kind::kArrays, AbsolutePath(paths[0]), paths[0]};
  for (const std::string& path : paths) {
    source.arrays.push_back(AbsolutePath(path));
    source.stamps.push_back(StampOf(path));
  }
  LAYERTAP_ASSIGN_OR_RETURN(const std::vector<NpyArray> arrays, OpenArrays(paths, ports));
  const int64_t rows = arrays[0].shape()[0];
  if (rows > ItemList::kMaxItems - items.size()) {
    return InvalidArgument("a job takes at most ", ItemList::kMaxItems, " inputs");
  }
  const int number = items.AddSource(std::move(source));
  for (int64_t row = 0; row < rows; ++row) {
    items.Add({.source = number, .key = absl::StrCat(row), .position = row});
  }
  return absl::OkStatus();
}

}  // namespace

bool IsArrayInput(const std::string& input) { return Extension(input) == "npy"; }

std::map<std::string, Shape> ArrayShapes(const std::vector<std::string>& inputs) {
  std::map<std::string, Shape> shapes;
  for (const std::string& input : inputs) {
    if (!IsArrayInput(input)) continue;
    const size_t path = Exists(input) ? 0 : input.find('=') + 1;
    const std::string name = input.substr(0, std::max<size_t>(path, 1) - 1);
    if (shapes.contains(name)) continue;
    if (const auto array = NpyArray::Open(input.substr(path)); array.ok())
      shapes[name] = array->shape();
  }
  return shapes;
}

void DropUnneededArrays(const std::vector<Port>& whole, const std::vector<Port>& needed,
                        std::vector<std::string>& inputs) {
  const auto is_for = [](const std::string& input, const std::vector<Port>& ports) {
    return std::ranges::any_of(
        ports, [&](const Port& port) { return input.starts_with(port.name + "="); });
  };
  if (std::ranges::none_of(inputs, [&](const std::string& input) { return is_for(input, needed); }))
    return;
  std::erase_if(inputs, [&](const std::string& input) {
    return IsArrayInput(input) && is_for(input, whole) && !is_for(input, needed);
  });
}

absl::StatusOr<Listing> ListArrays(const std::vector<std::string>& inputs,
                                   const std::vector<Port>& ports) {
  Listing listing;
  std::vector<std::string> paths(ports.size());
  std::set<std::string> given;
  for (const std::string& input : inputs) {
    LAYERTAP_ASSIGN_OR_RETURN(const auto binding, Bind(input, ports));
    const auto& [port, path] = binding;
    if (ports.size() == 1) {
      if (!given.insert(AbsolutePath(path)).second) continue;
      LAYERTAP_RETURN_IF_ERROR(AddRows({path}, ports, listing.items));
    } else if (!std::exchange(paths[port], path).empty()) {
      return InvalidArgument("input ", Quote(ports[port].name), " is given twice");
    }
  }
  if (ports.size() == 1) return listing;
  if (const auto missing = std::ranges::find(paths, ""); missing != paths.end()) {
    const Port& port = ports[missing - paths.begin()];
    return InvalidArgument("input ", Quote(port.name), ", ", ToString(port.type),
                           ", is missing: add ", Quote(port.name + "=FILE.npy"));
  }
  LAYERTAP_RETURN_IF_ERROR(AddRows(paths, ports, listing.items));
  return listing;
}

bool FitsPort(const Shape& shape, const Port& port) {
  const auto fits = [](int64_t given, int64_t wanted) { return given == wanted || wanted < 0; };
  return !shape.empty() && std::ranges::equal(shape, Resolve(port.type.dims, shape[0]), fits);
}

absl::StatusOr<std::vector<NpyArray>> OpenArrays(const std::vector<std::string>& paths,
                                                 const std::vector<Port>& ports) {
  if (paths.size() != ports.size())
    return InvalidArgument("the model takes ", ports.size(), " arrays");
  std::vector<NpyArray> arrays;
  for (size_t i = 0; i < paths.size(); ++i) {
    LAYERTAP_ASSIGN_OR_RETURN(NpyArray array, NpyArray::Open(paths[i]));
    const Shape& shape = array.shape();
    const ValueType& type = ports[i].type;
    if (!FitsPort(shape, ports[i]) || !array.ConvertsTo(type.dtype)) {
      return InvalidArgument(Quote(paths[i]), " holds ", array.type_name(), ToString(shape),
                             ", but input ", Quote(ports[i].name), " takes ", ToString(type));
    }
    if (i > 0 && shape[0] != arrays[0].shape()[0]) {
      return InvalidArgument(Quote(paths[i]), " has ", shape[0], " rows, but ", Quote(paths[0]),
                             " has ", arrays[0].shape()[0]);
    }
    arrays.push_back(std::move(array));
  }
  return arrays;
}

}  // namespace layertap
