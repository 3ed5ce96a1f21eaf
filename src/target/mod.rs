//! Where rows go.

pub mod folders;
pub mod naming;
