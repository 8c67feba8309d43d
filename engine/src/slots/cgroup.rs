//! A container's CPU: what it has used, and what it may use. Both cgroup versions.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cgroup {
    used: Duration,
    /// In CPUs. It can be a fraction.
    quota: Option<f64>,
}

impl Cgroup {
    /// Reads this process's group, or the ancestor with the tightest quota.
    pub fn read(root: &Path) -> Option<Self> {
        let membership = fs::read_to_string(root.join("proc/self/cgroup")).ok()?;
        let path_of = |controller: &str| {
            membership.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                let has_it = controllers.split(',').any(|name| name == controller);
                has_it.then(|| PathBuf::from(path.trim_start_matches('/')))
            })
        };
        let mount = root.join("sys/fs/cgroup");
        // A container may see its own group as the mount's root, so every ancestor is tried.
        let groups: Vec<_> = match path_of("cpu") {
            Some(path) => path.ancestors().filter_map(|path| Self::read_v1(&mount, path)).collect(),
            None => path_of("")?
                .ancestors()
                .filter_map(|path| Self::read_v2(&mount.join(path)))
                .collect(),
        };
        let quota = |group: &Self| group.quota.unwrap_or(f64::INFINITY);
        groups.into_iter().min_by(|a, b| quota(a).total_cmp(&quota(b)))
    }

    fn read_v1(mount: &Path, path: &Path) -> Option<Self> {
        let number = |controller, file| {
            let text = fs::read_to_string(mount.join(controller).join(path).join(file)).ok()?;
            text.trim().parse::<u64>().ok()
        };
        let quota = number("cpu", "cpu.cfs_quota_us").zip(number("cpu", "cpu.cfs_period_us"));
        Some(Self {
            used: Duration::from_nanos(number("cpuacct", "cpuacct.usage")?),
            quota: quota.map(|(quota, period)| quota as f64 / period as f64),
        })
    }

    fn read_v2(group: &Path) -> Option<Self> {
        let stat = fs::read_to_string(group.join("cpu.stat")).ok()?;
        let used = stat.lines().find_map(|line| line.strip_prefix("usage_usec "))?.parse().ok()?;
        let quota = fs::read_to_string(group.join("cpu.max")).ok().and_then(|max| {
            let (quota, period) = max.trim().split_once(' ')?;
            Some(quota.parse::<f64>().ok()? / period.parse::<f64>().ok()?)
        });
        Some(Self { used: Duration::from_micros(used), quota })
    }

    /// The share of its allowance that the group has used since `earlier`. `None` if it may use the
    /// whole host, whose usage is then what counts.
    pub fn usage(&self, earlier: &Self, elapsed: Duration, host_cpus: usize) -> Option<f64> {
        let pinned = || thread::available_parallelism().ok().filter(|cpus| cpus.get() < host_cpus);
        let allowance = match self.quota {
            Some(quota) if host_cpus > 0 => quota.min(host_cpus as f64),
            quota => quota.or_else(|| pinned().map(|cpus| cpus.get() as f64))?,
        };
        let used = self.used.saturating_sub(earlier.used);
        Some((used.div_duration_f64(elapsed) / allowance).min(1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &str)]) -> Option<Cgroup> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Cgroup::read(root.path())
    }

    #[test]
    fn half_a_cpu_on_a_large_host_is_full_at_half_a_cpu() {
        let group = read(&[
            ("proc/self/cgroup", "0::/\n"),
            ("sys/fs/cgroup/cpu.stat", "usage_usec 1400000\nuser_usec 1\n"),
            ("sys/fs/cgroup/cpu.max", "50000 100000\n"),
        ]);
        let earlier = Cgroup { used: Duration::from_secs(1), quota: None };
        assert_eq!(group.unwrap().usage(&earlier, Duration::from_secs(1), 64), Some(0.8));
    }

    #[test]
    fn a_quota_on_the_pod_counts() {
        let group = read(&[
            ("proc/self/cgroup", "0::/pod/app\n"),
            ("sys/fs/cgroup/pod/app/cpu.stat", "usage_usec 1\n"),
            ("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/pod/cpu.stat", "usage_usec 5\n"),
            ("sys/fs/cgroup/pod/cpu.max", "200000 100000\n"),
        ]);
        assert_eq!(group, Some(Cgroup { used: Duration::from_micros(5), quota: Some(2.0) }));
    }

    #[test]
    fn version_1_is_found_where_docker_mounts_it() {
        let group = read(&[
            ("proc/self/cgroup", "4:cpuset:/x\n3:cpu,cpuacct:/docker/abc\n0::/\n"),
            ("sys/fs/cgroup/cpuacct/cpuacct.usage", "7000\n"),
            ("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n"),
            ("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"),
        ]);
        assert_eq!(group, Some(Cgroup { used: Duration::from_micros(7), quota: Some(1.5) }));
    }
}
