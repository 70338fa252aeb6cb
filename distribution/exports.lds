/* What is in the namespace layertap, with its type information and tables. */
{
  global: _ZN8layertap*; _ZNK8layertap*; _ZN[OR]8layertap*; _ZNK[OR]8layertap*; _ZT[ISV]N8layertap*;
  local: *;
};
