#include "layertap/kernels/cuda/chooser.h"

#include <algorithm>
#include <cmath>

#include "layertap/core/errors.h"

namespace layertap::cuda {
namespace {

constexpr int kTimedCandidates = 8;
// A later candidate must beat an earlier one by more than the noise of a short timing.
constexpr double kWorthChanging = 0.97;

double Distance(const std::vector<float>& actual, const std::vector<float>& expected) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(static_cast<double>(actual[i]) - expected[i], 2);
    norm += std::pow(static_cast<double>(expected[i]), 2);
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

class Search {
 public:
  Search(const Problem& problem, const ChooserOptions& options, Bench& bench, Notes& notes)
      : problem_(problem), options_(options), bench_(bench), notes_(notes) {}

  // With `tunes`, it takes `known` if that works, and otherwise times.
  absl::StatusOr<Choice> Run(bool tunes, const std::string& known);
  // The chosen one, if it won by its time.
  std::string winner() const { return races_ ? trials_[best_].candidate : ""; }

 private:
  absl::Status Consider(const Candidate& candidate, bool eligible);
  absl::StatusOr<std::unique_ptr<Plan>> Try(const Candidate& candidate, Trial& trial);
  // Keeps the first failure. Returns it if the search cannot go on.
  absl::Status Fail(const absl::Status& status);
  void Report();

  const Problem& problem_;
  const ChooserOptions& options_;
  Bench& bench_;
  Notes& notes_;
  std::string known_;
  bool races_ = false;
  // The number of working candidates that are still to be compared.
  int wanted_ = 1;
  std::vector<Trial> trials_;
  Choice choice_;
  size_t best_ = 0;
  absl::Status failure_;
  // The first refusal of a candidate that had been built.
  absl::Status refusal_;
  // With try_all, one for each trial.
  std::vector<std::vector<float>> samples_;
};

absl::Status Search::Fail(const absl::Status& status) {
  cudaGetLastError();
  failure_.Update(status);
  const bool fatal =
      absl::IsAborted(status) || (absl::IsResourceExhausted(status) && choice_.plan == nullptr);
  return fatal ? status : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Plan>> Search::Try(const Candidate& candidate, Trial& trial) {
  LAYERTAP_ASSIGN_OR_RETURN(std::unique_ptr<Plan> plan, candidate.build());
  trial.workspace_bytes = plan->workspace_bytes();
  const absl::StatusOr<bool> keeps_nan = bench_.KeepsNan(*plan);
  if (choice_.plan == nullptr && candidate.unfit.empty()) refusal_.Update(keeps_nan.status());
  LAYERTAP_ASSIGN_OR_RETURN(trial.keeps_nan, keeps_nan);
  if (options_.try_all || (races_ && candidate.name != known_)) {
    LAYERTAP_ASSIGN_OR_RETURN(trial.seconds, bench_.Time(*plan));
  }
  if (options_.try_all) {
    LAYERTAP_ASSIGN_OR_RETURN(samples_.back(), bench_.Sample());
  }
  return plan;
}

absl::Status Search::Consider(const Candidate& candidate, bool eligible) {
  Trial& trial =
      trials_.emplace_back(Trial{problem_.text, candidate.name, candidate.notes, candidate.unfit});
  samples_.emplace_back();
  absl::StatusOr<std::unique_ptr<Plan>> plan = Try(candidate, trial);
  trial.status = plan.status();
  if (!eligible) return absl::IsAborted(trial.status) ? trial.status : absl::OkStatus();
  if (!plan.ok()) return Fail(trial.status);
  if (choice_.plan == nullptr || trial.seconds < kWorthChanging * trials_[best_].seconds) {
    choice_ = {*std::move(plan), trial.keeps_nan};
    best_ = trials_.size() - 1;
  }
  if (candidate.name == known_) races_ = false;
  wanted_ = races_ ? wanted_ - 1 : 0;
  return absl::OkStatus();
}

void Search::Report() {
  const auto is_sound = [](const Trial& trial) { return trial.status.ok() && trial.unfit.empty(); };
  const size_t first = std::ranges::find_if(trials_, is_sound) - trials_.begin();
  for (size_t i = 0; i < trials_.size(); ++i) {
    trials_[i].chosen = choice_.plan != nullptr && i == best_;
    if (first < trials_.size() && trials_[i].status.ok()) {
      trials_[i].error = Distance(samples_[i], samples_[first]);
    }
    options_.on_trial(trials_[i]);
  }
}

absl::StatusOr<Choice> Search::Run(bool tunes, const std::string& known) {
  known_ = known;
  races_ = tunes;
  wanted_ = tunes ? kTimedCandidates : 1;
  for (const Problem::List& list : problem_.lists) {
    const bool open = choice_.plan == nullptr && !list.only_measured;
    if (!open && !options_.try_all) break;
    absl::StatusOr<std::vector<Candidate>> candidates = list.ask();
    if (!candidates.ok()) {
      LAYERTAP_RETURN_IF_ERROR(Fail(candidates.status()));
      continue;
    }
    std::ranges::stable_partition(*candidates, [&](const Candidate& c) { return c.name == known; });
    for (const Candidate& candidate : *candidates) {
      const bool eligible = open && wanted_ > 0 && candidate.unfit.empty();
      if (eligible || options_.try_all) LAYERTAP_RETURN_IF_ERROR(Consider(candidate, eligible));
    }
    if (open && choice_.plan != nullptr) notes_.Add(list.note);
  }
  if (options_.on_trial) Report();
  if (choice_.plan == nullptr) {
    return failure_.ok() ? Unimplemented(problem_.library, " has no fit kernel for ", problem_.text)
                         : absl::UnimplementedError(failure_.message());
  }
  if (!refusal_.ok()) {
    notes_.Add(
        problem_.library + "'s first choice of kernel failed for some layers, so the next one runs",
        refusal_.message());
  }
  return std::move(choice_);
}

}  // namespace

absl::StatusOr<Choice> Choose(const Problem& problem, const ChooserOptions& options, Card& card,
                              Bench& bench, Notes& notes) {
  Search search(problem, options, bench, notes);
  if (options.winners == nullptr || problem.flops <= options.min_tuned_flops) {
    return search.Run(false, "");
  }
  const std::scoped_lock alone(card.timing());
  const std::string key = absl::StrCat(card.kind(), "\n", problem.text);
  LAYERTAP_ASSIGN_OR_RETURN(Choice choice, search.Run(true, options.winners->Find(key)));
  if (const std::string winner = search.winner(); !winner.empty()) {
    if (const absl::Status kept = options.winners->Keep(key, winner); !kept.ok()) {
      notes.Add("kernels are timed again at each start, since the fastest cannot be saved",
                kept.message());
    }
  }
  return choice;
}

}  // namespace layertap::cuda
