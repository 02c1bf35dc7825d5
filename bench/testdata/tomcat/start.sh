# Tomcat keeps the pages that it has compiled in the data directory, so only the first start compiles them.
home=/usr/share/tomcat10
mkdir -p "$DATA_DIR/conf" "$DATA_DIR/webapps"
cp -f server.xml web.xml "$DATA_DIR/conf"
[ -d "$DATA_DIR/webapps/ROOT" ] || cp -r --no-preserve=mode ROOT "$DATA_DIR/webapps"
exec java -Dcatalina.home=$home -Dcatalina.base="$DATA_DIR" -Djava.io.tmpdir="$TMPDIR" -Dhost="$HOST" -Dport="$PORT" \
	-Djava.library.path="$(dirname /usr/lib/*/jni/libsqlitejdbc.so)" \
	-cp $home/bin/bootstrap.jar:$home/bin/tomcat-juli.jar:/usr/share/java/sqlite-jdbc.jar org.apache.catalina.startup.Bootstrap start
