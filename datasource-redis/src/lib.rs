//! Rules in Redis or Valkey: `redis://[user:password@]host:6379[,...][/db][?prefix=P]`.

pub mod connection;
