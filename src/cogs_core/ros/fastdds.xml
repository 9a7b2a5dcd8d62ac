<?xml version="1.0" encoding="UTF-8"?>
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <!-- With Fast DDS's default buffers, best-effort images do not arrive even on one machine. -->
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>cogs_shared_memory</transport_id>
        <type>SHM</type>
        <segment_size>67108864</segment_size>
        <port_queue_capacity>4096</port_queue_capacity>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>cogs_udp</transport_id>
        <type>UDPv4</type>
        <sendBufferSize>4194304</sendBufferSize>
        <receiveBufferSize>4194304</receiveBufferSize>
        <!-- How many ROS processes of each host in ROS_STATIC_PEERS are tried; by default, 4. -->
        <maxInitialPeersRange>32</maxInitialPeersRange>
      </transport_descriptor>
    </transport_descriptors>

    <participant profile_name="cogs" is_default_profile="true">
      <rtps>
        <useBuiltinTransports>false</useBuiltinTransports>
        <userTransports>
          <transport_id>cogs_shared_memory</transport_id>
          <transport_id>cogs_udp</transport_id>
        </userTransports>
      </rtps>
    </participant>

    <!-- Chunks travel in datagrams that IP need not split. -->
    <data_writer profile_name="/cogs/chunks">
      <propertiesPolicy>
        <properties>
          <property>
            <name>fastdds.max_message_size</name>
            <value>1400</value>
          </property>
        </properties>
      </propertiesPolicy>
    </data_writer>
  </profiles>
</dds>
