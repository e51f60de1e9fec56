# shellcheck shell=sh disable=SC2154 # install.sh sets `home` and `here`.
# The --spark part of install.sh, which sources it: Spark, the JNI library, and their settings.
spark_version=3.5.10
spark=$home/spark/pyspark
jdk=/usr/lib/jvm/java-17-openjdk-amd64
jni=$home/lib/libmesos-jni.so

apt_install openjdk-17-jdk-headless
if [ ! -d "$home/spark/pyspark-$spark_version.dist-info" ]; then
    python3 -m pip --version >/dev/null 2>&1 || apt_install python3-pip
    rm -rf "$home/spark" "$home/spark.part"
    python3 -m pip install -q --no-deps --no-compile --target "$home/spark.part" \
        "pyspark==$spark_version" || fail "pip could not get pyspark $spark_version"
    mv "$home/spark.part" "$home/spark"
fi

stamp=$(cd "$here" && cat install.sh driver.h driver_jni.cpp | sha256sum)
if [ "$(cat "$home/spark/stamp" 2>/dev/null)" != "$stamp" ]; then
    compile "$jni" "$here/driver_jni.cpp" -shared -I"$jdk/include" -I"$jdk/include/linux"
    echo "$stamp" >"$home/spark/stamp"
fi

# Java resolves names from this file alone, so it never asks DNS, and the agents'
# default hostnames lead to loopback.
mkdir -p "$spark/conf"
{ echo "127.0.0.1 localhost $(uname -n)"; seq -f '127.0.0.1 agent%g' 0 999; } >"$spark/conf/hosts"

# Spark's own scripts read this file, so executors, and drivers that a dispatcher
# launches, get the settings too. `real-mesos spark-env` prints it.
cat >"$spark/conf/spark-env.sh" <<END
export SPARK_HOME='$spark'
export JAVA_HOME='$jdk'
export MESOS_NATIVE_JAVA_LIBRARY='$jni'
export LIBPROCESS_IP=127.0.0.1
export SPARK_LOCAL_IP=127.0.0.1
export SPARK_LOCAL_HOSTNAME=127.0.0.1
export JAVA_TOOL_OPTIONS='-Djdk.net.hosts.file="$spark/conf/hosts" -Djava.net.preferIPv4Stack=true'
export PYSPARK_PYTHON=/usr/bin/python3
END

# Spark's dispatcher starts drivers with `--driver-cores 1.0`, which Spark's own
# spark-submit refuses. Given as the dispatcher's spark.home, this drops the fraction.
mkdir -p "$home/spark/shim/bin"
cat >"$home/spark/shim/bin/spark-submit" <<'END'
#!/bin/bash
args=("$@")
for i in "${!args[@]}"; do
    [ "${args[i]}" != --driver-cores ] || { args[i + 1]=${args[i + 1]%.*}; break; }
done
exec "$(dirname "$0")/../../pyspark/bin/spark-submit" "${args[@]}"
END
chmod 755 "$home/spark/shim/bin/spark-submit"
echo "real-mesos: Spark $spark_version is in $spark"
