#ifndef LAYERTAP_PARALLEL_NOTES_H_
#define LAYERTAP_PARALLEL_NOTES_H_

#include <algorithm>
#include <list>
#include <mutex>
#include <string>
#include <vector>

namespace layertap {

// What an executor has to tell its user, each thing once. Any thread may call it.
class Notes {
 public:
  void Add(const std::vector<std::string>& notes) {
    if (notes.empty()) return;
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> next = versions_.back();
    for (const std::string& note : notes) {
      if (std::ranges::find(next, note) == next.end()) next.push_back(note);
    }
    if (next.size() > versions_.back().size()) versions_.push_back(std::move(next));
  }

  // The list never changes, and lasts as long as this object. A later call may give a longer one.
  const std::vector<std::string>& all() const {
    const std::scoped_lock lock(mutex_);
    return versions_.back();
  }

 private:
  mutable std::mutex mutex_;
  std::list<std::vector<std::string>> versions_{1};
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_NOTES_H_
