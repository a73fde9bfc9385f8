mod backlog;
mod model;
mod outages;
mod properties;
mod scaling;
mod scenarios;
mod volumes;
