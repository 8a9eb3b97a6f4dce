//! Checks the accesses of programs that `offsim cc` built.
