<Server port="-1">
  <Service name="Catalina">
    <Connector address="${host}" port="${port}"/>
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="webapps"/>
    </Engine>
  </Service>
</Server>
