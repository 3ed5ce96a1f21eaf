//! Every test that links the library is in this one binary, since each binary costs a long link.

mod contract;
mod function;
mod inference;
mod protocol;
mod reading;
mod round_trip;
mod simulation;
mod support;
mod tables;
mod values;
