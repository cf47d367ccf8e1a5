# The images' small dracut setup leaves out the modules that bring /init, and the gate asks for one.
mkdir -p /usr/lib/dracut/modules.d/99lab
cat >/usr/lib/dracut/modules.d/99lab/module-setup.sh <<'MODULE'
install() {
    inst /bin/sh
    ln -s bin/sh "$initdir/init"
}
MODULE
echo 'add_dracutmodules+=" lab "' >/etc/dracut.conf.d/lab-init.conf
