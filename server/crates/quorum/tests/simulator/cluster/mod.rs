//! Nodes that run the shipped membership, phase machine and move machines.
//!
//! Only the server's I/O is simulated: its disk, its log, its replication link and a move's connection. The files here
//! carry out the machines' actions as `server/src/node` does, and decide nothing that the machines decide.

mod checks;
mod commits;
mod faults;
mod log;
mod meter;
mod moves;
mod node;
mod phases;
mod replication;
mod scale;
mod scenarios;
mod tally;
mod world;
