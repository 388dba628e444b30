# The wheels' files go in as their makers built them, and are offered to no other package.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w9.zstdio

Name: {{ name }}
Version: {{ project.version }}
Release: {{ release.number }}.el9
Summary: {{ project.description }}
License: {{ project.license }}
Packager: {{ release.maintainer }}
AutoReqProv: no
Requires: python{{ release.python }}, glibc >= 2.34, libgcc, libstdc++, zlib, openssl, ca-certificates, tzdata
Requires(pre): shadow-utils, findutils
Requires(preun): findutils
Requires(posttrans): coreutils, util-linux
Recommends: logrotate

%description
Reads batch systems' logs, reports usage, and publishes it to an accounting
centre or is one. Its Python libraries are bundled, each under its own licence.

%package compat
Summary: APEL's and SSM's commands, run by {{ name }}
BuildArch: noarch
AutoReqProv: no
Requires: {{ name }} >= {{ project.version }}
Requires(posttrans): coreutils
{% for old, version in replaced.items() %}
Provides: {{ old }} = {{ version }}
Obsoletes: {{ old }} < {{ version }}
{% endfor %}

%description compat
Takes the place of APEL's and SSM's packages, and keeps their settings files.

%install
cp -a '{{ staged }}/{{ name }}/.' '{{ staged }}/{{ name }}-compat/.' %{buildroot}

%pre
{% include "user.sh" %}
{% include "uncompile.sh" %}

%preun
if [ "$1" = 0 ]; then
{% include "stop.sh" %}
{% include "uncompile.sh" %}
fi

%posttrans
{% include "installed.sh" %}

%posttrans compat
{% include "old-folders.sh" %}

%files
%defattr(-,root,root,-)
%config(noreplace) /etc/logrotate.d/apel
/usr/bin/apel
{{ home }}
/usr/lib/systemd/system/*
/usr/share/{{ name }}
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
%doc /usr/share/man/man1/*
%dir /usr/share/doc/{{ name }}
%doc /usr/share/doc/{{ name }}/README.md
%doc /usr/share/doc/{{ name }}/docs
%license /usr/share/doc/{{ name }}/copyright

%files compat
%defattr(-,root,root,-)
{% for command in old_commands %}
/usr/bin/{{ command }}
{% endfor %}
/usr/lib/tmpfiles.d/*
%license /usr/share/doc/{{ name }}-compat
# What no package claims is deleted or renamed with the old ones. The batch system may run the
# two scripts to write its log.
{% for file in "parser client db loader unloader summariser auth sender receiver".split() %}
%ghost %config(noreplace) %attr(600,root,root) /etc/apel/{{ file }}.cfg
{% endfor %}
%ghost %config(noreplace) %attr(644,root,root) /etc/apel/dns
%ghost %config(noreplace) %attr(644,root,root) /etc/logrotate.d/apel-client
%ghost %config(noreplace) %attr(644,root,root) /etc/logrotate.d/apel-ssm
%ghost %config(noreplace) %attr(755,root,root) /usr/share/apel/slurm_acc.sh
%ghost %config(noreplace) %attr(755,root,root) /usr/share/apel/htcondor_acc.sh
