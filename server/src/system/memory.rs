//! How much memory the machine has, and how much of it this process may use.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

pub fn physical_memory_bytes() -> usize {
    // SAFETY: `sysconf` only reads a number.
    static PAGES: LazyLock<libc::c_long> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) });
    usize::try_from(*PAGES).unwrap_or(0) * rustix::param::page_size()
}

/// The machine's memory, or less if the process started under a cgroup's limit, as in a container.
pub fn usable_memory_bytes() -> usize {
    static BYTES: LazyLock<usize> = LazyLock::new(|| {
        let [groups, mounts] =
            ["/proc/self/cgroup", "/proc/self/mountinfo"].map(|path| fs::read(path).unwrap_or_default());
        let limit = cgroup_limit(&String::from_utf8_lossy(&groups), &String::from_utf8_lossy(&mounts));
        limit.unwrap_or(usize::MAX).min(physical_memory_bytes())
    });
    *BYTES
}

/// The lowest limit of the process's cgroup and those above it, in either version's hierarchy.
fn cgroup_limit(groups: &str, mounts: &str) -> Option<usize> {
    let has_memory = |names: &str| names.split(',').any(|name| name == "memory");
    let limit_in = |mount: &str| {
        let (place, system) = mount.split_once(" - ")?;
        let [_, _, _, root, mount_point, ..] = Vec::from_iter(place.split(' '))[..] else { return None };
        let (file, is_version_2) = match Vec::from_iter(system.split(' '))[..] {
            ["cgroup2", ..] => ("memory.max", true),
            ["cgroup", _, options] if has_memory(options) => ("memory.limit_in_bytes", false),
            _ => return None,
        };
        let (_, group) = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')).find(
            |(controllers, _)| if is_version_2 { controllers.is_empty() } else { has_memory(controllers) },
        )?;
        // A container may have only its own part of the hierarchy mounted.
        let group = Path::new(group).strip_prefix(root.replace(r"\134", r"\")).ok()?;
        let read = |group| fs::read_to_string(Path::new(mount_point).join(group).join(file)).ok();
        group.ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
    };
    mounts.lines().filter_map(limit_in).min()
}

#[cfg(test)]
#[test]
fn the_lowest_limit_above_the_process_counts() {
    let folder = tempfile::tempdir().unwrap();
    for (file, limit) in [
        ("2/pod/memory.max", "300\n"),
        ("2/pod/app/memory.max", "max\n"),
        ("2/pod/small/memory.max", "200\n"),
        ("2/free/memory.max", "max\n"),
        ("1/memory.limit_in_bytes", "500\n"),
        ("1/app/memory.limit_in_bytes", "400\n"),
    ] {
        let path = folder.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, limit).unwrap();
    }
    let mounts = "30 20 0:26 / @/2 rw shared:4 - cgroup2 cgroup2 rw\n\
                  31 20 0:27 /docker/id @/1 rw - cgroup cgroup rw,cpu,memory\n\
                  32 20 0:28 / @/1 rw - cgroup cgroup rw,pids\n"
        .replace('@', folder.path().to_str().unwrap());
    for (groups, limit) in [
        ("0::/pod/app\n", Some(300)),
        ("0::/pod/small\n", Some(200)),
        ("0::/pod/without-controller\n", Some(300)),
        ("0::/free\n", None),
        ("5:pids:/app\n4:cpu,memory:/docker/id\n0::/\n", Some(500)),
        ("4:cpu,memory:/docker/id/app\n", Some(400)),
        ("", None),
    ] {
        assert_eq!(cgroup_limit(groups, &mounts), limit, "{groups}");
    }
}
