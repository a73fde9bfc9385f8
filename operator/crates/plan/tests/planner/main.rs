mod backlog;
mod durability;
mod model;
mod outages;
mod properties;
mod scaling;
mod scenarios;
mod volumes;
