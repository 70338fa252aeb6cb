#ifndef LAYERTAP_BENCH_HOST_CLOCKS_H_
#define LAYERTAP_BENCH_HOST_CLOCKS_H_

namespace layertap {

// The processor time of the calling thread.
double ThreadSeconds();
// The part of that which the kernel took to write files.
double WritingSeconds();

}  // namespace layertap

#endif  // LAYERTAP_BENCH_HOST_CLOCKS_H_
