<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <!-- For the versions of Java and Maven, the formatter and the lint profile. -->
  <parent>
    <groupId>cachewall</groupId>
    <artifactId>cachewall-parent</artifactId>
    <version>0.2.0</version>
    <relativePath>../../clients/java</relativePath>
  </parent>
  <artifactId>cachewall-bench-redisson</artifactId>

  <dependencies>
    <dependency>
      <groupId>org.redisson</groupId>
      <artifactId>redisson</artifactId>
      <version>4.9.0</version>
    </dependency>
  </dependencies>
</project>
