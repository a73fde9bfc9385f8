mod backlog;
mod model;
mod properties;
mod scenarios;
