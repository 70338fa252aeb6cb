// Ending the command with status 1 where a lack of memory cannot be returned as an error.
#ifndef LAYERTAP_CLI_LAST_RESORT_H_
#define LAYERTAP_CLI_LAST_RESORT_H_

namespace layertap::cli {

// Ends the process at once if it has too little memory to start. From then on, a failed allocation
// that nothing can catch, as in a library's thread or destructor, ends it in the same way. It uses
// no static object, and so may run before they are made.
void GuardAgainstLackOfMemory();

// Writes "layertap: out of memory" and ends the process with status 1. It allocates nothing.
[[noreturn]] void DieOfLackOfMemory();

}  // namespace layertap::cli

#endif  // LAYERTAP_CLI_LAST_RESORT_H_
