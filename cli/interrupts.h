#ifndef LAYERTAP_CLI_INTERRUPTS_H_
#define LAYERTAP_CLI_INTERRUPTS_H_

namespace layertap::cli {

// From now on, the first SIGINT, SIGTERM or SIGHUP is only noted, and a second ends the process.
// A signal that the process was told to ignore, as by nohup, stays ignored.
void CatchInterrupts();
bool Interrupted();

// Ends the process by the signal that was noted, so that a calling script stops too.
[[noreturn]] void DieOfInterrupt();

}  // namespace layertap::cli

#endif  // LAYERTAP_CLI_INTERRUPTS_H_
