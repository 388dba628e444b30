"""Slurm with two nodes and accounting."""

import os

from tests.servers.base import need
from tests.servers.host import Host

_START = r"""
# With only one address on loopback, Slurm resolves none.
ip addr add 127.0.0.2/8 dev lo
mkdir -p db state spool/node1 spool/node2 munge
head -c 1024 /dev/urandom > munge/key; chmod 400 munge/key; chown -R munge munge
setpriv --reuid munge --regid munge --clear-groups munged --key-file /run/munge/key \
  --log-file /run/munge/log --seed-file /run/munge/seed --pid-file /run/munge/pid

chown mysql db
mariadb-install-db --no-defaults --user=mysql --datadir=/run/db --skip-test-db > db.log 2>&1
mariadbd --no-defaults --user=mysql --datadir=/run/db --socket=/run/db/sock \
  --bind-address=127.0.0.1 >> db.log 2>&1 &
until mariadb --no-defaults -S db/sock -e 'select 1'; do sleep 0.5; done
mariadb --no-defaults -S db/sock -e "create user slurm@localhost identified by 'test';
  grant all on slurm_acct_db.* to slurm@localhost"

cat > slurmdbd.conf <<END
DbdHost=localhost
SlurmUser=root
AuthType=auth/munge
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=slurm
StoragePass=test
LogFile=/run/dbd.log
PidFile=/run/dbd.pid
END
chmod 600 slurmdbd.conf
cat > slurm.conf <<END
ClusterName=testcluster
SlurmctldHost=node1(127.0.0.1)
SlurmUser=root
MailProg=/bin/true
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool/%n
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile=/run/ctld.log
SlurmdLogFile=/run/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
JobCompType=jobcomp/filetxt
JobCompLoc=/run/jobcomp.log
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=200
SlurmdParameters=config_overrides
NodeName=node1 NodeHostname=node1 NodeAddr=127.0.0.1 Port=17001 CPUs=8 RealMemory=4000
NodeName=node2 NodeHostname=node2 NodeAddr=127.0.0.1 Port=17002 CPUs=8 RealMemory=4000
PartitionName=grid Nodes=node[1-2] Default=YES State=UP
END
slurmdbd
until sacctmgr -n show cluster; do sleep 0.5; done
slurmctld; slurmd -N node1; slurmd -N node2
until [ "$(sinfo -h -t idle -o %D)" = 2 ]; do sleep 0.5; done
"""


class Slurm(Host):
    def __init__(self):
        daemons = ("slurmctld", "slurmd", "slurmdbd", "munged", "mariadbd")
        need(
            all(os.path.exists(f"/usr/sbin/{daemon}") for daemon in daemons),
            "slurmctld, slurmd, slurmdbd, slurm-client, munge and mariadb-server",
        )
        hosts = "127.0.0.1 localhost\n127.0.0.2 node1"
        # A zone far from UTC shows up any time that is read or asked for in the wrong one.
        super().__init__("node1", hosts, _START, SLURM_CONF="/run/slurm.conf", TZ="XXX+11")

    def sacct(self, *columns):
        """Every run of every job, with its steps."""
        listed = self.shell(f"SLURM_TIME_FORMAT=%s sacct -aPDn -S now-1day -o {','.join(columns)}")
        return [dict(zip(columns, line.split("|"), strict=True)) for line in listed.splitlines()]
