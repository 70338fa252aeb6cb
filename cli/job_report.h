// A job's report, in words.
#ifndef LAYERTAP_CLI_JOB_REPORT_H_
#define LAYERTAP_CLI_JOB_REPORT_H_

#include <string>

#include "layertap/cli/console.h"
#include "layertap/cli/flags.h"
#include "layertap/job/job.h"

namespace layertap::cli {

std::string DescribeDryRun(const JobReport& report, const OpenedExtractor& opened,
                           const JobOptions& options);

// One line for each tap of a finished result: its name, shape and file.
std::string DescribeFiles(const JobReport& report, const JobOptions& options);

// The rate, the bottleneck, and everything that the user should look into.
void Summarise(const JobReport& report, const JobOptions& options, Console& console);

}  // namespace layertap::cli

#endif  // LAYERTAP_CLI_JOB_REPORT_H_
