"""A site's own slurm.conf, and its associations and QOS as `sacctmgr -P` prints them."""
