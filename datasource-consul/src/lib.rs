//! Rules in Consul: `consul://host:8500[/prefix]`.
