#ifndef LAYERTAP_PARALLEL_PLANNING_TIMER_H_
#define LAYERTAP_PARALLEL_PLANNING_TIMER_H_

#include <atomic>
#include <ctime>

namespace layertap {

// Adds its lifetime to a total. Unless its thread waits for a GPU, it counts only the time in which
// that runs, since the workers keep every core busy.
class PlanningTimer {
 public:
  PlanningTimer(std::atomic<double>& total, bool waits_for_gpu)
      : total_(total), clock_(waits_for_gpu ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID) {}
  PlanningTimer(const PlanningTimer&) = delete;
  PlanningTimer& operator=(const PlanningTimer&) = delete;
  ~PlanningTimer() { total_ += Now() - start_; }

 private:
  double Now() const {
    timespec now{};
    clock_gettime(clock_, &now);
    return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
  }

  std::atomic<double>& total_;
  const clockid_t clock_;
  const double start_ = Now();
};

}  // namespace layertap

#endif  // LAYERTAP_PARALLEL_PLANNING_TIMER_H_
