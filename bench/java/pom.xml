<?xml version="1.0" encoding="UTF-8"?>
<!-- Only fetches JMH. ci/bench compiles Calls.java against it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.galois.ppaml</groupId>
  <artifactId>ppamltracer-bench</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.openjdk.jmh</groupId>
      <artifactId>jmh-generator-annprocess</artifactId>
      <version>1.37</version>
    </dependency>
  </dependencies>
</project>
